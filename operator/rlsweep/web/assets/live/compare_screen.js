// Several sweeps side by side, with the figures of `rlsweep compare`.
import { board } from "core/board";
import { button, element, empty, fill, labelled, note, plainTable, setOptions, trouble } from "core/dom";
import { clock, counted, sentence, shown } from "core/format";
import { draw, plotText, resetZoomButton, SERIES, seriesColour } from "core/plot";
import { change, state } from "core/state";
import { call } from "live/api";
import { axisTitle, bandTraces, curveMenus, legendEntry, named, X_AXES } from "views/curves";

function tableView(id, title, width, content) {
  const body = element("div");
  return { id, title, width, body, update: (comparison) => fill(body, content(comparison)) };
}

function parametersTable({ entries }) {
  const names = [...new Set(entries.flatMap((entry) => Object.keys(entry.parameters)))];
  return plainTable(
    ["", ...entries.map((entry) => entry.label)],
    names.map((name) => [name, ...entries.map((entry) => shown(entry.parameters[name], 6))]),
  );
}

function comparedCurves() {
  const [y, x, task] = curveMenus();
  const smooth = element("input", {
    type: "number",
    min: 1,
    max: 1000,
    onchange: () => change({ reports: smooth.value }),
  });
  const plot = element("div", { className: "plot tall", role: "img", "aria-label": "Learning curves" }),
    below = element("div");
  const controls = element(
    "div",
    { className: "controls" },
    labelled("Metric", y),
    labelled("against", x),
    labelled("Task", task),
    labelled("Reports averaged", smooth),
  );

  async function update(comparison) {
    const { curves, curvesError, entries, metrics } = comparison,
      tasks = [...new Set(curves.map((curve) => curve.task))];
    setOptions(y, named(metrics), comparison.y ?? state().get("y") ?? metrics[0] ?? "");
    setOptions(x, [...X_AXES, ...named(metrics)], comparison.x ?? state().get("x") ?? "step");
    setOptions(task, named(tasks), tasks.find((each) => each === state().get("task")) ?? tasks[0] ?? "");
    task.parentNode.hidden = tasks.length < 2;
    smooth.value = state().get("reports") ?? 1;
    plot.hidden = Boolean(curvesError);
    if (curvesError) return fill(below, trouble(sentence(curvesError)));
    const own = curves
      .filter((curve) => curve.task === task.value)
      .map((curve) => [entries.findIndex((entry) => entry.label === curve.label), curve]);
    fill(
      below,
      element(
        "div",
        { className: "legend" },
        own.map(([at, curve]) =>
          legendEntry(at, curve.label, [`(${counted(curve.seeds, "seed")}${at < SERIES ? "" : ", dashed"})`]),
        ),
      ),
      note("Each line is the mean over seeds, and its band is Student's 95% interval."),
    );
    const traces = own.flatMap(([at, curve]) =>
      bandTraces(curve, seriesColour(at), 2, {
        text: plotText(curve.label),
        ...(at >= SERIES && { line: { color: seriesColour(at), dash: "dash" } }),
      }),
    );
    await draw(
      plot,
      traces,
      { xaxis: { title: axisTitle(x.value) }, yaxis: { title: axisTitle(y.value) } },
      { zoom: "curves" },
    );
  }

  return {
    id: "curves",
    title: "Learning curves",
    controls: resetZoomButton("curves"),
    body: [controls, plot, below],
    update,
    slow: true,
  };
}

export function compareScreen(root, sweeps) {
  const cards = board([
    tableView("scores", "Scores", 6, ({ title, scores, notes }) => [
      note(title),
      plainTable(...scores),
      note(notes.join(" ")),
    ]),
    comparedCurves(),
    tableView("improvement", "Probability of improvement", 2, ({ improvements }) =>
      improvements[1].length ? plainTable(...improvements) : empty("There is only one entry."),
    ),
    tableView("parameters", "Parameters", 4, parametersTable),
  ]);
  const metric = element("input", {
    type: "text",
    placeholder: "the objective's metric",
    onchange: () => change({ metric: metric.value.trim(), mode: null }),
  });
  const mode = element("select", { onchange: () => change({ mode: mode.value }) });
  const status = element("div"),
    again = button("Read again", () => {
      reading = Date.now();
    });
  let reading = Date.now(),
    comparison = null,
    text = "";

  function request() {
    const { metric: by, mode: better, x, y, reports } = Object.fromEntries(state());
    return {
      sweeps,
      metric: by,
      mode: by && better,
      x,
      y,
      smooth: parseInt(reports) || 1,
      reading: String(reading),
    };
  }

  function changed() {
    metric.value = state().get("metric") ?? "";
    setOptions(
      mode,
      [
        ["", "as in the objective"],
        ["Max", "higher is better"],
        ["Min", "lower is better"],
      ],
      state().get("mode") ?? "",
    );
    mode.hidden = !metric.value;
    if (comparison) cards.update(comparison, true);
  }

  function take(answer) {
    const warnings = answer.comparison?.warnings ?? [];
    cards.node.classList.toggle("waiting", answer.pending);
    fill(
      status,
      answer.error && trouble(sentence(answer.error)),
      warnings.map((warning) => trouble(sentence(warning))),
      answer.pending
        ? note("Reading the sweeps… ", answer.notes.length > 0 && sentence(answer.notes.at(-1)))
        : answer.comparison && note(`As of ${clock(answer.comparison.readAt)}.`),
    );
    if (answer.pending || JSON.stringify(answer.comparison) === text) return;
    [comparison, text] = [answer.comparison, JSON.stringify(answer.comparison)];
    cards.node.hidden = !comparison;
    if (comparison) cards.update(comparison, true);
  }

  document.title = `${sweeps.join(", ")} · rlsweep`;
  cards.node.hidden = true;
  root.replaceChildren(
    element(
      "header",
      {},
      element(
        "div",
        { className: "title" },
        element("h1", {}, sweeps.join(sweeps.length > 2 ? ", " : " and ")),
        element(
          "div",
          { className: "controls" },
          labelled("Score by", metric),
          Object.assign(mode, { ariaLabel: "Mode" }),
          again,
        ),
      ),
      status,
    ),
    cards.node,
  );
  changed();
  return {
    ask: () => call("comparison", {}, request()),
    take,
    isEmpty: () => false,
    frozen: true,
    changed,
    close: cards.close,
  };
}
