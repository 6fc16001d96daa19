// Arithmetic on lines. A line is a pair of arrays: its x values, and its y values.

const MOST_POINTS = 200;

// An exponential moving average, corrected so that it does not start from zero.
export function smoothed([xs, ys], weight) {
  let sum = 0,
    total = 0;
  return [xs, weight ? ys.map((y) => (sum = sum * weight + y) / (total = total * weight + 1)) : ys];
}

// The last point always stays.
export function thinned(line, most) {
  const every = Math.ceil(line[0].length / most);
  return line.map((values) => values.filter((_, at) => at % every === 0 || at === values.length - 1));
}

function sampled([xs, ys], grid) {
  let at = 0;
  return grid.map((x) => {
    while (xs[at] < x) at += 1;
    return xs[at] === x
      ? ys[at]
      : ys[at - 1] + ((ys[at] - ys[at - 1]) * (x - xs[at - 1])) / (xs[at] - xs[at - 1]);
  });
}

// The mean and the extremes, over the range that all the lines cover, so that the mean does not jump where one ends.
// `rest` holds the parts of the lines outside that range.
export function band(lines) {
  const first = Math.max(...lines.map(([xs]) => xs[0])),
    last = Math.min(...lines.map(([xs]) => xs.at(-1)));
  const shared = [...new Set(lines.flatMap(([xs]) => xs))]
    .filter((x) => x >= first && x <= last)
    .sort((a, b) => a - b);
  const [x] = thinned([shared], MOST_POINTS);
  const columns = lines.map((line) => sampled(line, x)),
    across = (reduce) => x.map((_, at) => reduce(columns.map((ys) => ys[at])));
  const part = (line, keep) => line.map((values) => values.filter((_, at) => keep(line[0], at)));
  const rest = lines.flatMap((line) => [
    part(line, (xs, at) => xs[0] < first && !(xs[at - 1] >= first)),
    part(line, (xs, at) => xs.at(-1) > last && !(xs[at + 1] <= last)),
  ]);
  return {
    x,
    rest: rest.filter(([xs]) => xs.length),
    mean: across((ys) => ys.reduce((sum, y) => sum + y, 0) / ys.length),
    low: across((ys) => Math.min(...ys)),
    high: across((ys) => Math.max(...ys)),
  };
}

// Whether they have a mean: x rises along each, and there is a range that they all cover.
export function canBand(lines) {
  const rising = lines.every(([xs]) => xs.every((x, at) => at === 0 || x > xs[at - 1]));
  return (
    lines.length > 1 &&
    rising &&
    Math.max(...lines.map(([xs]) => xs[0])) <= Math.min(...lines.map(([xs]) => xs.at(-1)))
  );
}
