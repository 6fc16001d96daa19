// Draws with Plotly, in the page's colours, and keeps the zoom in the URL.
import { button } from "core/dom";
import { change, joined, numbers } from "core/state";

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const SERIES = 6;
export const seriesColour = (at) => colour(`series-${at % SERIES}`);

// Plotly interprets tags in labels, and %{...} in hover texts.
export const plotText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
export const hoverText = (lines) => lines.map((line) => plotText(line.slice(0, 90))).join("<br>");

// Many lines as one shape, since a trace for each would take seconds to draw. A line of one point is a dot.
export function shapeOf(lines, line, opacity = 1) {
  const path = lines
    .map(([xs, ys]) => `M${xs[0]},${ys[0]}${xs.map((x, at) => `L${x},${ys[at]}`).join("")}`)
    .join("");
  return path ? [{ type: "path", layer: "between", path, line, opacity }] : [];
}

export function resetZoomButton(key) {
  return button("Reset zoom", () => change({ [`${key}X`]: null, [`${key}Y`]: null }), {
    className: "reset",
    hidden: true,
  });
}

// `zoom` is its key in the URL. `on` has a handler for any of Plotly's events, such as click.
export async function draw(node, traces, layout, { zoom, on = {} } = {}) {
  if (!globalThis.Plotly) await import("plotly");
  if (!node.clientWidth) return;
  const [x, y] = ["X", "Y"].map((axis) => (zoom ? numbers(zoom + axis) : []));
  const axis = (given, range) => ({
    gridcolor: colour("grid"),
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
    fixedrange: !zoom && !layout.dragmode,
    ...given,
    ...(range.length === 2 && { range, autorange: false }),
  });
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") };
  await Plotly.react(
    node,
    traces,
    {
      width: node.clientWidth,
      height: node.clientHeight,
      margin: { l: 8, r: 12, t: 8, b: 8 },
      font,
      hovermode: "closest",
      showlegend: false,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      hoverlabel: {
        bgcolor: colour("card"),
        bordercolor: colour("border"),
        font: { ...font, color: colour("text") },
        align: "left",
      },
      ...layout,
      xaxis: axis(layout.xaxis, x),
      yaxis: axis(layout.yaxis, y),
    },
    {
      displayModeBar: false,
      showTips: false,
      doubleClick: zoom ? "autosize" : false,
      showAxisRangeEntryBoxes: false,
    },
  );
  const reset = node.closest("section").querySelector(".reset");
  if (zoom && reset) reset.hidden = !x.length && !y.length;
  const relayout = (event) => {
    const ends = (name) =>
      event[`${name}.autorange`]
        ? []
        : `${name}.range[0]` in event
          ? [0, 1].map((end) => event[`${name}.range[${end}]`])
          : null;
    change({ [`${zoom}X`]: joined(ends("xaxis") ?? x), [`${zoom}Y`]: joined(ends("yaxis") ?? y) });
  };
  for (const [name, handler] of Object.entries({ ...on, ...(zoom && { relayout }) })) {
    node.removeAllListeners(`plotly_${name}`);
    node.on(`plotly_${name}`, handler);
  }
}
