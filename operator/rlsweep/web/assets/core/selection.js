// The one selection that all views share: a typed filter, ranges dragged on axes, and trials picked by hand.
import { inRange } from "core/axis";
import { FilterError, parseFilter } from "core/filter";
import { change, joined, numbers, state } from "core/state";

const RANGE = "range.";

function rangeOf(field) {
  try {
    const range = JSON.parse(state().get(RANGE + field.id));
    const { low = 0, high = 0, keys = [] } = range;
    keys.forEach((key) => JSON.parse(key));
    return typeof low === "number" && typeof high === "number" ? range : null;
  } catch {
    return null;
  }
}

export function selectionOf(model) {
  const ranges = new Map(model.fields.map((field) => [field, rangeOf(field)]).filter(([, range]) => range));
  const picked = new Set(numbers("picked"));
  let test = null,
    error = null;
  try {
    test = parseFilter(state().get("filter") ?? "", model.fields);
  } catch (thrown) {
    if (!(thrown instanceof FilterError)) throw thrown;
    [test, error] = [() => false, thrown.message];
  }
  const tests = [...ranges]
    .map(
      ([field, range]) =>
        (trial) =>
          inRange(range, field.read(trial)),
    )
    .concat(test ?? []);
  const matching = model.trials.filter((trial) => tests.every((each) => each(trial)));
  const trials = picked.size ? matching.filter((trial) => picked.has(trial.index)) : matching,
    members = new Set(trials);
  return {
    ranges,
    picked,
    error,
    matching,
    trials,
    active: tests.length > 0 || picked.size > 0,
    has: (trial) => members.has(trial),
  };
}

export function setRanges(entries) {
  change(
    Object.fromEntries(entries.map(([field, range]) => [RANGE + field.id, range && JSON.stringify(range)])),
  );
}

// Adds the trials to those picked, or takes them out if they all were. `narrow` makes the table list only those.
export function togglePicked(indexes, narrow = true) {
  const picked = new Set(numbers("picked")),
    remove = indexes.every((index) => picked.has(index));
  for (const index of indexes) picked[remove ? "delete" : "add"](index);
  change({ picked: joined(picked), only: picked.size && (narrow || state().has("only")) ? 1 : null });
}

export function clearSelection() {
  const keys = [...state().keys()].filter((key) => key.startsWith(RANGE));
  change(Object.fromEntries(["filter", "picked", "only", ...keys].map((key) => [key, null])));
}
