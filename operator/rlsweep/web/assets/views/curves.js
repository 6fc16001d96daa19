// Learning curves. The seeds of one configuration are drawn as their mean, with a band.
import { remote } from "core/board";
import { element, fill, labelled, note, setOptions, trouble } from "core/dom";
import { counted, cut, sentence } from "core/format";
import { band, canBand, smoothed, thinned } from "core/lines";
import { bestFirst, gaveNoScore, rowName, settings } from "core/model";
import { colour, draw, hoverText, plotText, resetZoomButton, SERIES, seriesColour, shapeOf } from "core/plot";
import { togglePicked } from "core/selection";
import { change, state } from "core/state";

const LEADERS = 5;
// The server's limit.
const MOST_READ = 100;
export const X_AXES = [
  ["step", "step"],
  ["env-steps", "env steps"],
  ["time", "time (s)"],
];
export const axisTitle = (name) => ({
  text: plotText(cut(X_AXES.find(([id]) => id === name)?.[1] ?? name, 48)),
  standoff: 6,
  font: { size: 12 },
});
export const named = (names) => names.map((name) => [name, name]);

export function bandTraces({ x, mean, low, high }, tint, width, more) {
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [
    ...(low
      ? [
          { ...edge, y: low },
          { ...edge, y: high, fill: "tonexty", fillcolor: `${tint}22` },
        ]
      : []),
    {
      x,
      y: mean,
      mode: x.length > 1 ? "lines" : "markers",
      line: { color: tint, width },
      marker: { color: tint, size: 8 },
      hoverinfo: "x+y+text",
      ...more,
    },
  ];
}

export function legendEntry(at, name, details, properties) {
  return element(
    properties ? "button" : "div",
    { className: "entry", style: `--series: var(--series-${at % SERIES})`, ...properties },
    element("b", {}, name),
    element(
      "span",
      {},
      details.flatMap((text) => [element("span", {}, cut(text, 60)), " "]),
    ),
  );
}

// The trials that get a colour, as groups with a name. On a trial's page, those are the trial and its other seeds.
function leadingGroups({ model, selection, trial: own }, drawn) {
  if (own) {
    const others = (model.rowOf.get(own)?.all ?? []).filter((trial) => trial !== own && drawn(trial));
    return [
      { name: `trial ${own.index}`, trials: [own].filter(drawn) },
      { name: "same configuration", trials: others, apart: true },
    ].filter((group) => group.trials.length);
  }
  const groups = [],
    rows = bestFirst(model),
    confirmed = !selection.active && rows[0]?.state === "Confirmed";
  for (const row of rows) {
    // Beside confirmed groups, the single seeds of the search may only have been lucky.
    if (groups.length === LEADERS || (confirmed && row.state !== "Confirmed")) break;
    const trials = [row.trials, row.all]
      .map((list) => list.filter((trial) => drawn(trial) && selection.has(trial)))
      .find((list) => list.length);
    if (trials) groups.push({ name: rowName(row), trials, all: row.all });
  }
  return groups;
}

function groupTraces(group, at, lineOf, together) {
  const tint = seriesColour(at),
    width = at ? 1.8 : 3,
    whole = group.trials.filter((trial) => !gaveNoScore(trial));
  if (!together || group.apart || !canBand(whole.map(lineOf))) {
    group.detail = group.trials.length > 1 ? counted(group.trials.length, "seed") : null;
    return group.trials.flatMap((trial) =>
      bandTraces(
        { x: lineOf(trial)[0], mean: lineOf(trial)[1] },
        tint,
        group.trials.length > 1 ? 1.4 : width,
        { text: `${group.name}, trial ${trial.index}`, meta: [trial.index] },
      ),
    );
  }
  const { rest, ...mean } = band(whole.map(lineOf)),
    left = group.trials.filter(gaveNoScore);
  group.dotted = rest.length + left.length > 0;
  group.detail = `mean of ${counted(whole.length, "seed")}${left.length ? `, without ${left.length} that failed or stopped` : ""}`;
  return [
    ...[...rest, ...left.map(lineOf)].map(([x, y]) => ({
      x,
      y,
      mode: "lines",
      hoverinfo: "skip",
      line: { color: tint, width: 1, dash: "dot" },
    })),
    ...bandTraces(mean, tint, width, {
      text: `${group.name}, ${group.detail}`,
      meta: group.trials.map((trial) => trial.index),
    }),
  ];
}

// The trials without a colour: a shape with their lines, and a trace with their ends, which answer to the pointer.
function crowd(model, trials, lineOf, tint) {
  const points = Math.max(8, Math.floor(24_000 / (trials.length + 1))),
    many = trials.length > 300;
  const ends = (axis) => trials.map((trial) => lineOf(trial)[axis].at(-1));
  const opacity = Math.max(0.3, Math.min(0.8, 40 / (trials.length + 1)));
  return {
    shapes: shapeOf(
      trials.map((trial) => thinned(lineOf(trial), points)),
      { color: tint, width: 1 },
      opacity,
    ),
    trace: {
      x: ends(0),
      y: ends(1),
      mode: many ? "none" : "markers",
      hoverinfo: "x+y+text",
      customdata: trials.map((trial) => trial.index),
      marker: {
        color: tint,
        size: 5,
        symbol: trials.map((trial) =>
          trial.phase === "Pruned" || trial.phase === "Failed" ? "x" : "circle",
        ),
      },
      text: trials.map((trial) =>
        hoverText([
          `trial ${trial.index}, ${trial.phase.toLowerCase()}`,
          ...(many ? [] : settings(model.varied, trial)),
        ]),
      ),
    },
  };
}

// The menus for the metric, the x-axis and the task. Each changes the scales, so it ends any zoom.
export function curveMenus() {
  return ["y", "x", "task"].map((key) =>
    element("select", {
      id: `curves-${key}`,
      onchange: (event) => change({ [key]: event.target.value, curvesX: null, curvesY: null }),
    }),
  );
}

export function curvesView(width) {
  const [y, x, task] = curveMenus();
  const smooth = element("input", {
    type: "range",
    min: 0,
    max: 0.95,
    step: 0.05,
    oninput: () => change({ smooth: Number(smooth.value) || null }),
  });
  const together = element("input", {
    type: "checkbox",
    onchange: () => change({ apart: together.checked ? null : 1 }),
  });
  const whole = element("input", {
    type: "checkbox",
    onchange: () => change({ whole: whole.checked ? 1 : null }),
  });
  const labels = [
    labelled("Metric", y),
    labelled("against", x),
    labelled("Task", task),
    labelled("Smoothing", smooth),
    labelled(together, "Group seeds"),
    labelled(whole, "Every report"),
  ];
  const plot = element("div", { className: "plot tall", role: "img", "aria-label": "Learning curves" });
  const cover = element("p", { className: "empty cover" }),
    legend = element("div", { className: "legend" }),
    notes = element("div");
  const body = [
    element("div", { className: "controls" }, labels.slice(0, 4)),
    element("div", { className: "covered" }, plot, cover),
    legend,
    notes,
  ];
  const read = remote(plot);

  function showControls({ model: { sweep, rows }, live, trial }) {
    const chosen = state(),
      objective = sweep.objective?.metric,
      metrics = named([...new Set([objective, ...sweep.metrics].filter(Boolean))]);
    setOptions(y, metrics, (live && chosen.get("y")) || (metrics[0]?.[0] ?? ""));
    setOptions(
      x,
      [...X_AXES, ...metrics.filter(([name]) => !X_AXES.some(([id]) => id === name))],
      (live && chosen.get("x")) || "step",
    );
    setOptions(task, named(sweep.tasks), trial?.task ?? chosen.get("task") ?? sweep.tasks[0] ?? "");
    smooth.value = chosen.get("smooth") ?? 0;
    [together.checked, whole.checked] = [!chosen.has("apart"), chosen.has("whole")];
    const stored = y.value === (objective ?? "") && x.value === "step";
    const offered = [
      live,
      live,
      sweep.tasks.length && !trial,
      true,
      !trial && rows.some((row) => row.trials.length > 1),
      live && stored,
    ];
    labels.forEach((label, at) => {
      label.hidden = !offered[at];
    });
    return live && y.value && (!stored || whole.checked);
  }

  // `answer` is the server's, if the curves come from there.
  function whyEmpty({ model, live }, answer) {
    if (answer?.unread && !answer.error) return "Reading the trials' reports…";
    if (answer)
      return `No selected trial has ${y.value} against ${x.selectedOptions[0].text}. Choose another metric or x-axis.`;
    if (!live && !model.sweep.objective && y.value)
      return "The report draws only the objective's curve. For other metrics, use rlsweep ui.";
    const begun = model.trials.some((trial) => trial.start);
    return `No trial has reported ${y.value || "a metric"} yet.${begun ? " A trial's log shows what it prints." : ""}`;
  }

  async function update(context, redraw) {
    const { model, selection, live, trial: own } = context,
      fromServer = showControls(context),
      remarks = [];
    const ofTask = (trial) => (trial.task ?? "") === task.value;
    let raw = (trial) => trial.steps.length > 0 && [trial.steps, trial.curve],
      answer = null;
    if (fromServer) {
      const wanted = own
        ? [own, ...(model.rowOf.get(own)?.all ?? [])]
        : bestFirst(model)
            .flatMap((row) => row.all)
            .filter(selection.has);
      const begun = [...new Set(wanted)].filter((trial) => ofTask(trial) && trial.step !== undefined),
        indexes = begun.slice(0, MOST_READ).map((trial) => trial.index);
      const asked = { trials: indexes, x: x.value, y: y.value };
      answer = read(
        JSON.stringify([asked.x, asked.y]),
        `${model.now} ${indexes}`,
        () => live.curves(asked),
        redraw,
      );
      raw = (trial) => indexes.includes(trial.index) && answer?.lines?.[trial.index];
      if (begun.length > MOST_READ)
        remarks.push(
          `These are the best ${MOST_READ} of ${counted(begun.length, "trial")}. Select trials to see the others.`,
        );
      remarks.push(...(answer?.notes ?? []));
    }
    const lines = new Map(
      model.trials
        .filter((trial) => ofTask(trial) && raw(trial))
        .map((trial) => [trial, smoothed(raw(trial), Number(smooth.value))]),
    );
    const lineOf = (trial) => lines.get(trial),
      groups = leadingGroups(context, lineOf),
      leading = new Set(groups.flatMap((group) => group.trials));
    const rest = [...lines.keys()].filter((trial) => !leading.has(trial)),
      chosen = (trial) => !own && selection.active && selection.has(trial);
    const crowds = [
      crowd(
        model,
        rest.filter((trial) => !chosen(trial)),
        lineOf,
        colour(selection.active && !own ? "faint" : "crowd"),
      ),
      crowd(model, rest.filter(chosen), lineOf, colour("chosen")),
    ];
    // The best is drawn last, so that it is on top.
    const traces = [
      ...crowds.map((each) => each.trace),
      ...groups
        .map((group, at) => groupTraces(group, at, lineOf, together.checked))
        .reverse()
        .flat(),
    ];
    cover.hidden = lines.size > 0;
    cover.textContent = whyEmpty(context, fromServer && (answer ?? { unread: true }));
    // Only the parameters in which these groups differ, unless there is only one group.
    const differing = model.varied.filter(
      (field) =>
        groups.length === 1 ||
        new Set(groups.map((group) => field.text(field.read(group.trials[0])))).size > 1,
    );
    fill(
      legend,
      groups.map((group, at) =>
        legendEntry(
          at,
          group.name,
          [
            ...(own ? [] : settings(differing, group.trials[0])),
            ...(group.detail ? [`(${group.detail})`] : []),
          ],
          group.all && {
            type: "button",
            "data-key": `legend ${group.all.map((trial) => trial.index)}`,
            onclick: () => togglePicked(group.all.map((trial) => trial.index)),
          },
        ),
      ),
    );
    if (groups.some((group) => group.dotted))
      remarks.unshift("A dotted line is a seed where the mean leaves it out.");
    if (groups.some((group) => group.detail?.startsWith("mean")))
      remarks.unshift("A band runs from the lowest seed to the highest.");
    if (rest.length) remarks.unshift(`Grey shows ${counted(rest.length, "other trial")}.`);
    if (own && lines.size && !lines.has(own)) remarks.unshift("This trial has no curve.");
    fill(notes, answer?.error && trouble(sentence(answer.error)), note(remarks.join(" ")));
    const steps = x.value === "step" && [...lines.values()].every(([xs]) => xs.at(-1) <= 8) && { dtick: 1 };
    const click = ({ points: [point] }) => !own && togglePicked(point.data.meta ?? [point.customdata]);
    const [xaxis, yaxis] = [x, y].map(({ value }) => ({ title: axisTitle(value), visible: lines.size > 0 }));
    await draw(
      plot,
      traces,
      { shapes: crowds.flatMap((each) => each.shapes), xaxis: { ...xaxis, ...steps }, yaxis },
      { zoom: "curves", on: { click } },
    );
  }

  const controls = element("div", { className: "controls" }, resetZoomButton("curves"), labels.slice(4));
  return { id: "curves", title: "Learning curves", width, controls, body, update, slow: true };
}
