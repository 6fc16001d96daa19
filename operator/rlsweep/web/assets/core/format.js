// Values as text.

// Equal JSON values get equal keys.
export function keyOf(value) {
  const sorted = (_, each) =>
    each?.constructor === Object
      ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1)))
      : each;
  return typeof value === "object" ? JSON.stringify(value, sorted) : JSON.stringify(value);
}

// Without the error of float arithmetic, as in 0.30000000000000004.
export const tidy = (number) => (Number.isInteger(number) ? number : Number(number.toPrecision(14)));

function written(number, digits) {
  const small = number !== 0 && Math.abs(number) < 1e-3;
  if (digits === undefined) return small ? number.toExponential() : String(number);
  return small ? number.toExponential(digits - 1) : number.toPrecision(digits);
}

// The leading nines of 0.99951 say little, so they do not count as digits. Nor is a whole part ever rounded.
function digitsFor(number, digits) {
  const size = Math.abs(number),
    nines = Math.max(0, Math.floor(-Math.log10(Math.abs(1 - size))));
  return Math.min(17, Math.max(digits + (size < 0.9 ? 0 : nines), Math.floor(Math.log10(size)) + 1));
}

// A parameter's value. A short number is exact. A rounded one keeps its trailing zeros, so 0.9000 is not 0.9.
export function shown(value, digits = 4) {
  if (typeof value !== "number")
    return value === undefined ? "" : typeof value === "string" && value.trim() ? value : keyOf(value);
  const clean = tidy(value);
  const exact = Number.isInteger(clean) || Number(clean.toPrecision(Math.max(6, digits))) === clean;
  return exact ? written(clean) : written(value, digitsFor(value, digits));
}

export const exactly = (value) => (typeof value === "number" ? written(value) : shown(value));

// A score or another measurement.
export function figure(value, digits = 5) {
  return value === undefined || value === null
    ? ""
    : written(Number(value.toPrecision(digitsFor(value, digits))));
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${figure(seconds / 3600, 3)} h` : `${figure(seconds / 86400, 2)} days`;
}

export function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function clock(seconds) {
  return new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

// The SDK's messages start in lower case, and some start with a name that must stay as it is.
export function sentence(text) {
  const opened = text.replace(
    /^(the|you|there|this|no|nothing|cannot|each|it|is) /,
    (word) => word[0].toUpperCase() + word.slice(1),
  );
  return /[.?!]$/.test(text) ? opened : `${opened}.`;
}

export function cut(text, longest) {
  const half = Math.floor((longest - 1) / 2);
  return text.length > longest ? `${text.slice(0, longest - 1 - half)}…${text.slice(-half)}` : text;
}

// The part of a text around the first character in which it differs from the others.
function whereItDiffers(text, others, longest) {
  let at = 0;
  while (at < text.length && others.every((other) => other[at] === text[at])) at += 1;
  const start = Math.max(0, at - 4),
    end = start + longest - 2;
  return `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
}

// Short labels for different values, which all differ too.
export function distinctLabels(values, longest) {
  const differ = (texts) => new Set(texts).size === texts.length;
  const whole = [(value) => shown(value), (value) => shown(value, 8), exactly, keyOf]
    .map((text) => values.map(text))
    .find(differ);
  const alike = Map.groupBy(whole, (text) => cut(text, longest));
  const labels = whole.map((text) =>
    ((others) => (others.length > 1 ? whereItDiffers(text, others, longest) : cut(text, longest)))(
      alike.get(cut(text, longest)),
    ),
  );
  const same = Map.groupBy(labels, String);
  return labels.map((label, at) =>
    same.get(label).length > 1 ? `${cut(label, longest - 4)} #${at + 1}` : label,
  );
}
