const COLOURS = ["#1f66c1", "#e07b00", "#1a9c6b", "#b0489b", "#7a5c2e"];
const PHASES = { Succeeded: "#1a9c6b", Pruned: "#aab2bd", Failed: "#c0392b", Running: "#1f66c1", Pending: "#e0b000" };
const SCALE = [[0, "#d5dae1"], [0.5, "#79b0e0"], [1, "#0b3a80"]];
// For plots in which the toolbar would cover something.
const NO_TOOLBAR = { displayModeBar: false };

function draw(section, height, traces, layout, options = {}) {
  const plot = element("div", { className: "plot" });
  section.append(plot);
  const axis = { gridcolor: "#eceef1", zeroline: false, automargin: true };
  Plotly.newPlot(plot, traces, {
    height, margin: { l: 8, r: 8, t: 8, b: 8 }, hovermode: "closest", showlegend: false,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#39424e" },
    ...layout, xaxis: { ...axis, ...layout.xaxis }, yaxis: { ...axis, ...layout.yaxis },
  }, { responsive: true, displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d"], ...options });
  return plot;
}

// Joins many lines into one trace, with gaps between them. A trace for each would take seconds to draw.
function joinedTrace(items, xs, ys, style) {
  return { mode: "lines", x: items.flatMap((item) => [...xs(item), null]), y: items.flatMap((item) => [...ys(item), null]), hoverinfo: "skip", ...style };
}

function drawSeeds(section, data) {
  const groups = data.leaders.filter((group) => group.trials.length > 1);
  const traces = groups.map((group, at) => ({
    x: group.scores, y: group.scores.map(() => at), mode: "markers", marker: { color: COLOURS[data.leaders.indexOf(group)], size: 8, opacity: 0.75 },
    text: group.trials.map((index) => `trial ${index}`), hoverinfo: "x+text",
  }));
  const { interval, value } = data.best;
  if (interval) {
    traces.unshift({ x: [interval.low, interval.high], y: [0, 0], mode: "lines", line: { color: COLOURS[0] + "30", width: 18 }, hoverinfo: "x" });
    traces.push({ x: [value], y: [0], mode: "markers", marker: { symbol: "line-ns-open", size: 13, color: COLOURS[0], line: { width: 2 } }, hoverinfo: "x" });
  }
  const ticktext = groups.map((group) => `#${data.leaders.indexOf(group) + 1} `);
  draw(section, 34 + 26 * groups.length, traces, { yaxis: { tickvals: groups.map((_, at) => at), ticktext, range: [groups.length - 0.5, -0.5] } }, NO_TOOLBAR);
}

function drawCurves(section, data) {
  const leading = new Set(data.leaders.flatMap((group) => group.trials));
  const rest = data.trials.filter((trial) => trial.curve.length && !leading.has(trial.index));
  const opacity = Math.max(0.15, Math.min(0.8, 60 / (rest.length + 1)));
  const traces = [joinedTrace(rest, (t) => t.steps, (t) => t.curve, { name: counted(rest.length, "other trial"), line: { color: "#aab2bd", width: 1 }, opacity, legendrank: 9 })];
  const ends = (trials, symbol, colour, name) => ({
    x: trials.map((t) => t.steps.at(-1)), y: trials.map((t) => t.curve.at(-1)), mode: "markers", name, legendrank: 10, showlegend: Boolean(name),
    marker: { symbol, size: rest.length > 200 ? 3 : 6, color: colour }, hoverinfo: "x+y+text", text: trials.map((t) => plotLabel(`trial ${t.index}: ${parametersText(t.parameters)}`, 120)),
  });
  traces.push(ends(rest.filter((t) => t.phase !== "Pruned"), "circle", "#aab2bd", ""), ends(rest.filter((t) => t.phase === "Pruned"), "x", "#6b7480", "pruned"));
  // The winner is drawn last, so that it is on top.
  [...data.leaders.entries()].reverse().forEach(([at, group]) => {
    const colour = COLOURS[at], shared = { x: group.steps, legendgroup: `group${at}`, mode: "lines", showlegend: false, hoverinfo: "skip" };
    const seeds = group.trials.length > 1 ? counted(group.trials.length, "seed") : `trial ${group.trials[0]}`;
    if (group.trials.length > 1) {
      traces.push({ ...shared, y: group.low, line: { width: 0 } }, { ...shared, y: group.high, line: { width: 0 }, fill: "tonexty", fillcolor: colour + "26" });
    }
    traces.push({
      ...shared, y: group.mean, mode: group.steps.length > 1 ? "lines" : "markers", line: { color: colour, width: at ? 1.8 : 3 }, showlegend: true, legendrank: at,
      name: `#${at + 1} ${plotLabel(group.label, 62)} (${seeds})`, hoverinfo: "x+y+text", text: plotLabel(group.label, 120),
    });
  });
  draw(section, 420, traces, {
    showlegend: true, legend: { orientation: "h", x: 0, y: -0.16, yanchor: "top", tracegroupgap: 0, font: { size: 11 } },
    xaxis: { title: { text: "step", standoff: 4 } }, yaxis: { title: { text: plotLabel(data.objective.metric, 40), font: { size: 12 } } },
  });
}

// Calls `onBrush` with the indexes of the trials that pass through every selected range, or with null if none is selected.
function drawCoordinates(section, data, onBrush) {
  const byIndex = new Map(data.trials.map((trial) => [trial.index, trial]));
  const sign = data.objective.mode === "Max" ? 1 : -1;
  const scores = data.plotted.map((index) => sign * byIndex.get(index).merit);
  // Coloured by rank, so that one outlier does not make all the other lines look alike.
  const order = scores.map((_, at) => at).sort((a, b) => sign * (scores[a] - scores[b]));
  const ranks = [];
  order.forEach((at, rank) => { ranks[at] = (rank + 1) / order.length; });
  const dimensions = data.axes.map((axis) => ({
    label: plotLabel(axis.name, 22), values: axis.positions, tickvals: axis.ticks.map(([at]) => at), ticktext: axis.ticks.map(([, text]) => plotLabel(text, 16)),
  }));
  if (!document.createElement("canvas").getContext("webgl")) {
    drawCoordinatesWithoutWebGL(section, dimensions, scores, ranks);
    return;
  }
  dimensions.push({ label: "score", values: scores, tickformat: ".4~g" });
  const line = { color: ranks, colorscale: SCALE, cmin: 0, cmax: 1 };
  const plot = draw(section, 300, [{ type: "parcoords", dimensions, line, labelfont: { size: 13 }, tickfont: { size: 11 }, rangefont: { size: 1, color: "#fff" } }], { margin: { l: 72, r: 40, t: 50, b: 14 } }, NO_TOOLBAR);
  section.append(note("Darker is better. Drag along an axis to show only the trials in that range in the table below."));
  plot.on("plotly_restyle", () => {
    const marked = plot.data[0].dimensions.filter((each) => each.constraintrange?.length);
    const within = ({ values, constraintrange: range }, at) => (Array.isArray(range[0]) ? range : [range]).some(([low, high]) => low <= values[at] && values[at] <= high);
    onBrush(marked.length ? new Set(data.plotted.filter((_, at) => marked.every((each) => within(each, at)))) : null);
  });
}

function drawCoordinatesWithoutWebGL(section, parameters, scores, ranks) {
  const low = scores.reduce((a, b) => Math.min(a, b)), span = scores.reduce((a, b) => Math.max(a, b)) - low || 1;
  const tickvals = [0, 0.5, 1], ticktext = tickvals.map((at) => shown(low + at * span, 4));
  const dimensions = [...parameters, { label: "score", values: scores.map((score) => (score - low) / span), tickvals, ticktext }];
  const places = dimensions.map((_, at) => at);
  const traces = ["#d5dae1", "#a9c6e2", "#5f9ad0", "#0b3a80"].map((colour, quarter) => joinedTrace(
    ranks.map((_, at) => at).filter((at) => Math.ceil(ranks[at] * 4) === quarter + 1),
    () => places, (at) => dimensions.map((each) => each.values[at]), { line: { color: colour, width: 1 } },
  ));
  const annotations = dimensions.flatMap((each, x) => each.tickvals.map((y, at) => ({ x, y, text: each.ticktext[at], showarrow: false, xanchor: "right", bgcolor: "#ffffffc0" })));
  draw(section, 300, traces, { annotations, xaxis: { side: "top", tickvals: places, ticktext: dimensions.map((each) => each.label), gridcolor: "#6b7480" }, yaxis: { visible: false } });
  section.append(note("Darker is better."));
}

function drawImportance(section, { shares }) {
  const top = shares.slice(-12), places = top.map((_, at) => at);
  const bars = {
    type: "bar", orientation: "h", y: places, x: top.map(([, share]) => share), marker: { color: COLOURS[0] }, width: 0.6,
    text: top.map(([, share]) => `${Math.round(share * 100)}%`), textposition: "auto", hovertext: top.map(([name]) => plotLabel(name, 128)), hoverinfo: "text",
  };
  draw(section, Math.min(300, 70 + 50 * top.length), [bars], { xaxis: { tickformat: ".0%", range: [0, 1] }, yaxis: { tickvals: places, ticktext: top.map(([name]) => plotLabel(name, 22) + " ") } });
}

function drawTimeline(section, started, unit, weight) {
  const first = started[0].start, last = started.reduce((latest, trial) => Math.max(latest, trial.end), first);
  const [size, name] = last - first > 7200 ? [3600, "hours"] : last - first > 120 ? [60, "minutes"] : [1, "seconds"];
  const clock = (time) => (time - first) / size;
  // Each trial takes the first lane that is free.
  const busyUntil = [], lanes = new Map();
  for (const trial of started) {
    const free = busyUntil.findIndex((end) => end <= trial.start), lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = trial.end;
    lanes.set(trial, lane + 1);
  }
  const traces = Object.entries(PHASES).map(([phase, colour]) => {
    const own = started.filter((trial) => trial.phase === phase);
    return {
      type: "bar", orientation: "h", name: `${phase} (${own.length})`, width: 0.8, marker: { color: colour, line: { color: "#fff", width: started.length < 300 ? 1 : 0 } },
      y: own.map((t) => lanes.get(t)), base: own.map((t) => clock(t.start)), x: own.map((t) => (t.end - t.start) / size),
      hovertext: own.map((t) => plotLabel(`trial ${t.index}, ${duration(t.seconds)}: ${parametersText(t.parameters)}`, 120)), hoverinfo: "text",
    };
  }).filter((trace) => trace.x.length);
  // A trial's running time is spread evenly from its start to its end, including any pauses.
  const changes = started.flatMap((t) => {
    const span = Math.max(t.end - t.start, 0.001), rate = (weight(t) * t.seconds) / 3600 / span;
    return [[t.start, rate], [t.start + span, -rate]];
  }).sort((a, b) => a[0] - b[0]);
  let used = 0, rate = 0, before = first;
  const sums = changes.map(([time, change]) => { used += rate * (time - before); rate += change; before = time; return used; });
  traces.push({ x: changes.map(([time]) => clock(time)), y: sums, yaxis: "y2", mode: "lines", name: `${unit} used`, line: { color: "#1c2430", width: 2 }, hoverinfo: "y" });
  const split = Math.min(0.55, 0.12 + 0.1 * busyUntil.length);
  draw(section, 260, traces, {
    barmode: "overlay", showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" }, xaxis: { title: { text: `${name} since the first trial began` } },
    yaxis: { domain: [0, split], showticklabels: false, showgrid: false }, yaxis2: { domain: [split + 0.05, 1], title: { text: unit }, gridcolor: "#eceef1", zeroline: false, rangemode: "tozero", automargin: true },
  });
}
