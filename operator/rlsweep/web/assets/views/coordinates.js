// Parallel coordinates. Plotly's own snaps drags to ticks and tells values apart by their labels, so this is ours.
import { axisOf, MISSING } from "core/axis";
import { breakable, button, element, empty, fill, note } from "core/dom";
import { colour } from "core/plot";
import { setRanges } from "core/selection";

// In pixels: from a column's edge to its axis, and from a track's edge to the end of its axis.
const INSET = 12,
  PADDING = 14;
const SHADES = 5;

function drawLines(canvas, axes, { model, selection }, offset) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight],
    pen = canvas.getContext("2d");
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);
  const stroke = (trials, tint, alpha, lineWidth = 1) => {
    Object.assign(pen, {
      strokeStyle: colour(tint),
      globalAlpha: alpha,
      lineWidth: trials.length > 300 ? 1 / devicePixelRatio : lineWidth,
    });
    for (const trial of trials) {
      pen.beginPath();
      axes.forEach((axis, at) =>
        pen.lineTo(
          (width * at) / axes.length + INSET,
          PADDING + offset(axis.place(trial)) * (height - 2 * PADDING),
        ),
      );
      pen.stroke();
    }
  };
  const alpha = Math.max(0.12, Math.min(0.9, 6 / Math.sqrt(selection.trials.length + 1)));
  // Shaded by rank, so that one outlier does not make all the other lines look alike.
  const scored = model.trials
    .filter((trial) => model.output.read(trial) !== undefined)
    .sort((a, b) => a.merit - b.merit);
  stroke(
    model.trials.filter((trial) => !selection.has(trial)),
    "faint",
    0.6,
  );
  stroke(
    selection.trials.filter((trial) => trial.phase !== "Failed" && trial.value === undefined),
    "crowd",
    alpha,
  );
  stroke(
    selection.trials.filter((trial) => trial.phase === "Failed"),
    "failed",
    alpha * 0.6,
  );
  for (let shade = 0; shade < SHADES; shade += 1) {
    const own = scored.filter(
      (trial, at) => Math.ceil(((at + 1) / scored.length) * SHADES) === shade + 1 && selection.has(trial),
    );
    stroke(own, `shade-${shade}`, alpha, 1.3);
  }
  stroke(
    selection.trials.filter((trial) => trial === model.winner),
    "series-1",
    1,
    2.5,
  );
}

export function coordinatesView() {
  const canvas = element("canvas", {
    role: "img",
    "aria-label": "Each trial as a line through its parameters and its score",
  });
  const names = element("div", { className: "names" }),
    tracks = element("div", { className: "tracks" });
  const frame = element(
    "div",
    { className: "scroll" },
    element(
      "div",
      { className: "coordinates" },
      names,
      element("div", { className: "covered" }, canvas, tracks),
    ),
  );
  const remark = element("div");
  let axes = [],
    bottom = 0;

  // From a place on an axis to its share of the way down.
  const offset = (place) => (1 - place) / (1 - bottom);
  const cover = (low, high) => `top: ${100 * offset(high)}%; bottom: ${100 - 100 * offset(low)}%`;

  tracks.onpointerdown = (down) => {
    const track = down.target.closest(".track");
    if (!track || down.button) return;
    const axis = axes[[...tracks.children].indexOf(track)],
      line = track.firstChild,
      box = line.getBoundingClientRect();
    const placeOf = (event) => 1 - ((event.clientY - box.top) / box.height) * (1 - bottom);
    const ends = (event) => [placeOf(down), placeOf(event)].sort((a, b) => a - b);
    const brush = element("i", { className: "brush dragging", hidden: true });
    line.append(brush);
    tracks.setPointerCapture(down.pointerId);
    tracks.onpointermove = (event) => {
      brush.hidden = false;
      brush.setAttribute("style", cover(...ends(event).map((place) => Math.max(bottom, Math.min(1, place)))));
    };
    tracks.onpointerup = (event) => {
      const dragged = Math.abs(event.clientY - down.clientY) > 3,
        reach = 8 / box.height;
      // A click takes the value under it, or else clears the axis.
      const clicked = axis.between(placeOf(down) - reach, placeOf(down) + reach);
      setRanges([
        [
          axis.field,
          dragged
            ? axis.between(...ends(event))
            : ((clicked.keys?.length || clicked.missing) && clicked) || null,
        ],
      ]);
    };
    tracks.onlostpointercapture = () => {
      brush.remove();
      tracks.onpointermove = tracks.onpointerup = null;
    };
  };

  function update(context) {
    const { model, selection } = context;
    frame.hidden = !model.inputs.length;
    if (frame.hidden) return fill(remark, empty("This plot needs trials with different parameters."));
    axes = [...model.inputs, ...(model.sweep.objective ? [model.output] : [])].map((field) =>
      axisOf(field, model.trials),
    );
    bottom = axes.some((axis) => axis.gaps) ? MISSING : 0;
    frame.firstChild.style.setProperty("--axes", axes.length);
    fill(
      names,
      axes.map(({ field }) =>
        element(
          "div",
          {},
          element("span", {}, breakable(field.name)),
          selection.ranges.has(field) &&
            button("×", () => setRanges([[field, null]]), {
              "aria-label": `Clear the range of ${field.name}`,
              "data-key": field.id,
            }),
        ),
      ),
    );
    fill(
      tracks,
      axes.map((axis) => {
        const range = selection.ranges.get(axis.field),
          extent = range && axis.extent(range);
        return element(
          "div",
          { className: "track", "data-field": axis.field.id },
          element(
            "div",
            {},
            extent && element("i", { className: "brush", style: cover(...extent) }),
            axis.ticks.map(({ place, text, title }) =>
              element("span", { title, style: `top: ${100 * offset(place)}%` }, text),
            ),
          ),
        );
      }),
    );
    drawLines(canvas, axes, context, offset);
    fill(
      remark,
      note(
        "Drag along an axis to select the trials in that range. Failed trials are red.",
        model.sweep.objective && " The best trial is orange, and a stronger blue is a better score.",
      ),
    );
  }

  return {
    id: "coordinates",
    title: "Parallel coordinates",
    body: [frame, remark],
    update,
    slow: true,
    shown: ({ model }) => model.trials.length > 0,
  };
}
