// Places a field's values on a line from 0 to 1, and turns a drag along that line into a range of values.
import { distinctLabels, exactly, keyOf, tidy } from "core/format";

// Where a trial without a value goes.
export const MISSING = -0.16;
const MOST_LABELS = 12;
const SCALES = {
  linear: [(value) => value, (place) => place],
  log: [Math.log, Math.exp],
  logit: [(value) => Math.log(value / (1 - value)), (place) => 1 / (1 + Math.exp(-place))],
};

function evenTicks(low, high, whole) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = Math.max(
    whole ? 1 : 0,
    power * [1, 2, 5, 10].find((each) => (high - low) / (power * each) <= 6),
  );
  return Array.from({ length: 8 }, (_, at) => tidy((Math.ceil(low / step) + at) * step) + 0);
}

// Lists of round numbers, from the sparsest to the densest.
function roundNumbers(scale, low, high) {
  const [first, last] =
    scale === "log" ? [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))] : [-9, -1];
  return [[1], [1, 3], [1, 2, 5]].map((steps) => {
    const found = Array.from({ length: last - first + 1 }, (_, at) =>
      steps.map((step) => Number(`${step}e${first + at}`)),
    ).flat();
    return scale === "log"
      ? found
      : [...new Set([...found, ...found.map((each) => tidy(1 - each))])].sort((a, b) => a - b);
  });
}

function continuous(field, values) {
  const low = values[0],
    high = values.at(-1),
    whole = values.every(Number.isInteger);
  const fits = { log: low > 0, logit: low > 0 && high < 1 }[field.scale];
  // A long list of numbers has no scale of its own.
  const scale = fits ? field.scale : !field.scale && low > 0 && high / low >= 100 ? "log" : "linear";
  const [to, from] = SCALES[scale],
    start = to(low),
    span = to(high) - start;
  const place = (value) => (to(value) - start) / span;
  const usable = (ticks) =>
    ticks.filter((tick) => tick >= low && tick <= high && (!whole || Number.isInteger(tick)));
  const round = scale === "linear" ? [] : roundNumbers(scale, low, high).map(usable);
  const ticks = [...round, usable(evenTicks(low, high, whole))].find((list) => list.length >= 3) ?? [
    low,
    high,
  ];
  const text = (tick) =>
    Math.abs(tick) >= 1e6 && tick % 1e4 === 0
      ? `${tick / 1e6}M`
      : ticks.length > 2
        ? exactly(tick)
        : field.text(tick);
  // The shortest number that lies where the pointer was, so that the range's label is exact.
  const valueAt = (at) =>
    Array.from({ length: 15 }, (_, digits) => Number(from(start + at * span).toPrecision(digits + 1))).find(
      (value, digits) => digits === 14 || Math.abs(place(value) - at) < 0.002,
    );
  return {
    place,
    ticks: ticks
      .filter((_, at) => at % Math.ceil(ticks.length / 7) === 0)
      .map((tick) => ({ place: place(tick), text: text(tick) })),
    between(bottom, top) {
      if (top < 0 || bottom > 1) return { keys: [] };
      // Past an end, the range stays open, so that it takes in the trials to come.
      const [least, most] = [bottom > 0 ? valueAt(bottom) : undefined, top < 1 ? valueAt(top) : undefined];
      return {
        low: whole && least ? Math.ceil(least) : least,
        high: whole && most ? Math.floor(most) : most,
      };
    },
    extent: (range) =>
      range.keys
        ? null
        : [
            range.low === undefined || range.low < low ? 0 : place(range.low),
            range.high === undefined || range.high > high ? 1 : place(range.high),
          ],
  };
}

function discrete(values) {
  const spot = (at) => (values.length > 1 ? at / (values.length - 1) : 0.5);
  const places = new Map(values.map((value, at) => [keyOf(value), spot(at)])),
    labels = distinctLabels(values, 15);
  const ticks = values.map((value, at) => ({ place: spot(at), text: labels[at], title: exactly(value) }));
  return {
    discrete: true,
    place: (value) => places.get(keyOf(value)),
    ticks: ticks.filter((_, at) => at % Math.ceil(ticks.length / MOST_LABELS) === 0),
    between: (bottom, top) => ({
      keys: [...places].filter(([, at]) => at >= bottom && at <= top).map(([key]) => key),
    }),
  };
}

function order(a, b) {
  if (typeof a === "number" || typeof b === "number")
    return typeof a !== typeof b ? (typeof a === "number" ? -1 : 1) : a - b;
  return keyOf(a).localeCompare(keyOf(b), "en", { numeric: true });
}

// A range has `keys` for a set of values, or else `low` and `high`. With `missing`, it also takes no value.
export function inRange(range, value) {
  if (value === undefined) return Boolean(range.missing);
  if (range.keys) return range.keys.includes(keyOf(value));
  return typeof value === "number" && !(value < range.low) && !(value > range.high);
}

export function axisOf(field, trials) {
  const all = trials.map(field.read),
    gaps = all.includes(undefined);
  const values = [
    ...new Map(all.filter((value) => value !== undefined).map((value) => [keyOf(value), value])).values(),
  ].sort(order);
  const numeric = values.every((value) => typeof value === "number");
  const axis =
    numeric && values.length > (field.scale ? 1 : MOST_LABELS) ? continuous(field, values) : discrete(values);
  return {
    field,
    gaps,
    discrete: axis.discrete,
    count: values.length,
    ticks: [...axis.ticks, ...(gaps ? [{ place: MISSING, text: field.missing }] : [])],
    place: (trial) => (field.read(trial) === undefined ? MISSING : axis.place(field.read(trial))),
    between: (bottom, top) => ({
      ...axis.between(bottom, top),
      missing: (gaps && bottom <= MISSING && top >= MISSING) || undefined,
    }),
    // The lowest and the highest place that a range covers, or null if it covers nothing.
    extent(range) {
      const places = axis.extent?.(range) ?? values.filter((value) => inRange(range, value)).map(axis.place);
      const covered = [...(range.missing ? [MISSING] : []), ...places];
      return covered.length ? [covered[0], covered.at(-1)] : null;
    },
  };
}
