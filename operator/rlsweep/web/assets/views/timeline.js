// When each attempt ran, and the hours that the sweep has used.
import { element, fill } from "core/dom";
import { duration, figure } from "core/format";
import { secondsRun } from "core/model";
import { colour, draw, hoverText, resetZoomButton } from "core/plot";
import { togglePicked } from "core/selection";

const KINDS = [
  ["Succeeded", "succeeded"],
  ["Pruned", "crowd"],
  ["Failed", "failed"],
  ["Running", "accent"],
  ["Retried or paused", "pending"],
  ["Ran for part of this time", "faint"],
];

// The spans in which the trial ran. A Trial records only its last attempts, and one of release 0.1 none.
function runsOf(trial, now) {
  const known = trial.attempts.filter((attempt) => attempt.start);
  const runs = known.map(({ start, end = now, number, reason }) => ({
    trial,
    start,
    end,
    seconds: Math.max(0, end - start),
    number,
    reason,
  }));
  const seconds = secondsRun(trial, now) - runs.reduce((sum, run) => sum + run.seconds, 0),
    unknown = trial.attemptCount - trial.attempts.length;
  if (trial.start && (unknown > 0 || !runs.length) && seconds > 0) {
    const end = unknown > 1 ? (known[0]?.start ?? trial.end ?? now) : trial.start + seconds;
    runs.unshift({ trial, start: trial.start, end, seconds, kind: unknown > 1 ? KINDS[5][0] : undefined });
  }
  return runs.map((run) => ({
    ...run,
    kind: run.kind ?? (run === runs.at(-1) && trial.phase !== "Pending" ? trial.phase : KINDS[4][0]),
  }));
}

// Each run takes the first lane that is free. Returns how many that takes.
function assignLanes(runs) {
  const busyUntil = [];
  for (const run of runs) {
    const free = busyUntil.findIndex((end) => end <= run.start);
    run.lane = free < 0 ? busyUntil.length : free;
    busyUntil[run.lane] = run.end;
  }
  return busyUntil.length;
}

// The hours used up to each moment at which a run starts or ends.
function usage(runs, weight) {
  const changes = runs
    .flatMap((run) => {
      const span = Math.max(run.end - run.start, 0.001),
        rate = (weight(run) * run.seconds) / 3600 / span;
      return [
        [run.start, rate],
        [run.start + span, -rate],
      ];
    })
    .sort((a, b) => a[0] - b[0]);
  let used = 0,
    rate = 0,
    before = changes[0][0];
  return changes.map(([time, step]) => {
    used += rate * (time - before);
    [rate, before] = [rate + step, time];
    return [time, used];
  });
}

export function timelineView() {
  const total = element("p"),
    plot = element("div", { className: "plot tall", role: "img", "aria-label": "The trials over time" });

  async function update({ model, selection }) {
    const runs = model.trials.flatMap((trial) => runsOf(trial, model.now)).sort((a, b) => a.start - b.start);
    if (!runs.length) return;
    const first = runs[0].start,
      span = runs.reduce((latest, run) => Math.max(latest, run.end), first) - first;
    const [size, name] = span > 7200 ? [3600, "hours"] : span > 120 ? [60, "minutes"] : [1, "seconds"];
    const lanes = assignLanes(runs),
      [gpuHours, trialHours] = [(run) => run.trial.gpus, () => 1].map((weight) => usage(runs, weight));
    const hasGpus = gpuHours.at(-1)[1] > 0,
      used = hasGpus ? gpuHours : trialHours,
      unit = hasGpus ? "GPU-hours" : "trial-hours";
    fill(
      total,
      `${hasGpus ? `${figure(gpuHours.at(-1)[1], 3)} GPU-hours and ` : ""}${figure(trialHours.at(-1)[1], 3)} trial-hours used, in ${duration(span)}.`,
    );
    const bars = KINDS.map(([kind, tint]) => {
      const own = runs.filter((run) => run.kind === kind);
      return {
        type: "bar",
        orientation: "h",
        name: kind,
        width: 0.8,
        hoverinfo: "text",
        customdata: own.map((run) => run.trial.index),
        y: own.map((run) => run.lane),
        base: own.map((run) => (run.start - first) / size),
        x: own.map((run) => (run.end - run.start) / size),
        marker: {
          color: colour(tint),
          opacity: own.map((run) => (selection.has(run.trial) ? 1 : 0.15)),
          line: { color: colour("card"), width: runs.length < 300 ? 1 : 0 },
        },
        hovertext: own.map((run) =>
          hoverText([
            `trial ${run.trial.index}${run.number > 1 ? `, attempt ${run.number}` : ""}: ${duration(run.seconds)}`,
            run.reason ?? kind,
          ]),
        ),
      };
    }).filter((trace) => trace.x.length);
    const line = {
      x: used.map(([time]) => (time - first) / size),
      y: used.map(([, hours]) => hours),
      yaxis: "y2",
      mode: "lines",
      name: `${unit} used`,
      line: { color: colour("text"), width: 1.5 },
      hoverinfo: "y",
    };
    const split = Math.min(0.6, 0.14 + 0.09 * lanes);
    await draw(
      plot,
      [...bars, line],
      {
        barmode: "overlay",
        showlegend: true,
        legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
        xaxis: { title: { text: `${name} since the first trial began`, font: { size: 12 } } },
        yaxis: { domain: [0, split], showticklabels: false, showgrid: false, fixedrange: true },
        yaxis2: {
          domain: [split + 0.06, 1],
          gridcolor: colour("grid"),
          zeroline: false,
          rangemode: "tozero",
          automargin: true,
          fixedrange: true,
          nticks: 4,
        },
      },
      {
        zoom: "timeline",
        on: {
          click: ({ points: [{ customdata }] }) => customdata !== undefined && togglePicked([customdata]),
        },
      },
    );
  }

  return {
    id: "timeline",
    title: "Timeline",
    width: 4,
    controls: resetZoomButton("timeline"),
    body: [total, plot],
    update,
    slow: true,
    shown: ({ model }) => model.trials.some((trial) => trial.start),
  };
}
