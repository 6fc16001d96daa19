// The score against each parameter, in a small plot for each.
import { axisOf, MISSING } from "core/axis";
import { painted, pointerReleased } from "core/board";
import { breakable, button, element, fill, note } from "core/dom";
import { figure } from "core/format";
import { colour, draw, hoverText, plotText, seriesColour, shapeOf } from "core/plot";
import { setRanges, togglePicked } from "core/selection";
import { change, state } from "core/state";

const FIRST_PANELS = 12;

function plotAxis(axis, margin, most) {
  const every = axis.discrete ? 1 : Math.ceil(axis.ticks.length / most);
  const ticks = axis.ticks.filter((tick, at) => (axis.ticks.length - 1 - at) % every === 0);
  return {
    tickvals: ticks.map(({ place }) => place),
    ticktext: ticks.map(({ text }) => plotText(text)),
    tickfont: { size: 11 },
    range: [(axis.gaps ? MISSING : 0) - margin, 1 + margin],
  };
}

function drawPanel(plot, x, y, { model, selection }) {
  // The trials that share a value are spread out a little, so that they do not hide each other.
  const spread = x.discrete ? Math.min(0.1, 0.4 / x.count) : 0,
    margin = x.discrete ? Math.min(0.3, 0.6 / x.count) : 0.06;
  const across = (trial) => x.place(trial) + spread * (((trial.index * 0.618) % 1) - 0.5);
  const size = model.trials.length > 500 ? 3 : model.trials.length > 100 ? 5 : 7;
  const dots = (trials, tint, opacity) =>
    shapeOf(
      trials.map((trial) => [[across(trial)], [y.place(trial)]]),
      { color: colour(tint), width: size },
      opacity,
    );
  const [xs, ys] = [x, y].map(
    (axis) => selection.ranges.has(axis.field) && axis.extent(selection.ranges.get(axis.field)),
  );
  const shapes = [
    xs && {
      type: "rect",
      layer: "below",
      x0: xs[0] - spread,
      x1: xs[1] + spread,
      y0: ys ? ys[0] : -1,
      y1: ys ? ys[1] : 2,
      fillcolor: `${colour("accent")}22`,
      line: { width: 0 },
    },
    dots(
      model.trials.filter((trial) => !selection.has(trial)),
      "faint",
      1,
    ),
    dots(
      selection.trials.filter((trial) => trial.phase === "Failed"),
      "failed",
      0.7,
    ),
    dots(
      selection.trials.filter((trial) => trial.phase !== "Failed" && trial.phase !== "Succeeded"),
      "crowd",
      0.9,
    ),
    dots(
      selection.trials.filter((trial) => trial.phase === "Succeeded"),
      "accent",
      0.7,
    ),
  ];
  const points = (trials, style) => ({
    x: trials.map(across),
    y: trials.map(y.place),
    customdata: trials.map((trial) => trial.index),
    hoverinfo: "text",
    ...style,
    text: trials.map((trial) =>
      hoverText([
        `trial ${trial.index}, ${trial.phase.toLowerCase()}`,
        `${x.field.text(x.field.read(trial)) || x.field.missing}: ${figure(y.field.read(trial)) || y.field.missing}`,
      ]),
    ),
  });
  const traces = [
    points(model.trials, { mode: "none" }),
    points(model.winner ? [model.winner] : [], {
      mode: "markers",
      marker: { color: seriesColour(1), size: 10, symbol: "diamond" },
    }),
  ];
  const selected = (event) => {
    if (!event?.range) return;
    const [[left, right], up] = [event.range.x, event.range.y].map((ends) => [...ends].sort((a, b) => a - b));
    setRanges([
      [x.field, x.between(left - spread / 2, right + spread / 2)],
      [y.field, y.between(...up)],
    ]);
  };
  const layout = {
    dragmode: "select",
    selectdirection: "d",
    selections: [],
    shapes: shapes.flat().filter(Boolean),
    xaxis: plotAxis(x, margin, 4),
    yaxis: plotAxis(y, 0.06, 8),
  };
  return draw(plot, traces, layout, {
    on: { selected, click: (event) => togglePicked([event.points[0].customdata]) },
  });
}

export function scatterView() {
  const grid = element("div", { className: "panels" }),
    below = element("div"),
    panels = new Map();

  function panelOf(field) {
    if (!panels.has(field.id)) {
      const plot = element("div", {
        className: "plot",
        role: "img",
        "aria-label": `The score against ${field.name}`,
      });
      panels.set(
        field.id,
        element("figure", { "data-field": field.id }, plot, element("figcaption", {}, breakable(field.name))),
      );
    }
    return panels.get(field.id);
  }

  async function update(context) {
    const { model } = context,
      fields = model.inputs.slice(0, state().has("panels") ? undefined : FIRST_PANELS),
      wanted = fields.map(panelOf);
    if (wanted.length !== grid.children.length || wanted.some((panel, at) => panel !== grid.children[at]))
      grid.replaceChildren(...wanted);
    fill(
      below,
      note(
        "Drag a box to select trials. Grey ones were pruned or still run, red ones failed, and the diamond is the best.",
      ),
      fields.length < model.inputs.length &&
        button(`Show all ${model.inputs.length} parameters`, () => change({ panels: "all" })),
    );
    const y = axisOf(model.output, model.trials);
    for (const field of fields) {
      await painted();
      await pointerReleased();
      await drawPanel(panelOf(field).firstChild, axisOf(field, model.trials), y, context);
    }
  }

  return {
    id: "scatter",
    title: "Score against each parameter",
    body: [grid, below],
    update,
    slow: true,
    shown: ({ model }) => model.inputs.length > 0 && model.sweep.objective,
  };
}
