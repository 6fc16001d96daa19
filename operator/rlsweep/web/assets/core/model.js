// A sweep's data, arranged for the views.
import { figure, keyOf, shown } from "core/format";

export const SCORE = "@score";

export function secondsRun(trial, now) {
  const last = trial.attempts.at(-1);
  return trial.finishedSeconds + (last?.start && !last.end ? Math.max(0, now - last.start) : 0);
}

export const role = (trial) => (trial.confirmation ? "confirmation" : trial.parent ? "clone" : "search");
export const gaveNoScore = (trial) => trial.phase === "Failed" || trial.reason === "Stopped";

// A field is something that each trial may have a value of. Those with an @ are not parameters.
function field(id, read, more = {}) {
  return { id, name: id.replace(/^@/, ""), read, text: shown, missing: "not set", ...more };
}

function parameterField({ name, scale }, trials) {
  const read = (trial) => (Object.hasOwn(trial.parameters, name) ? trial.parameters[name] : undefined);
  const values = trials.map(read),
    distinct = [...new Set(values.filter((value) => typeof value === "number"))];
  // The numbers of a list get as many digits as it takes to tell them apart.
  const enough = (digits) =>
    scale ||
    distinct.length > 50 ||
    new Set(distinct.map((each) => shown(each, digits))).size === distinct.length;
  const digits = [4, 8].find(enough) ?? 17;
  const first = keyOf(values[0]);
  return field(name, read, {
    scale,
    text: (value) => shown(value, digits),
    varies: values.some((value) => keyOf(value) !== first),
  });
}

// For a configuration that the planner has not ranked, since it still runs or was cut short.
function scoreSoFar(trials, sign, tasks) {
  const scored = trials.filter((trial) => !gaveNoScore(trial) && trial.value !== undefined);
  const byTask = [...Map.groupBy(scored, (trial) => trial.task).values()];
  if (byTask.length < Math.max(tasks.length, 1)) return undefined;
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  return {
    value: sign * mean(byTask.map((seeds) => mean(seeds.map((trial) => trial.merit)))),
    step: Math.min(...scored.map((trial) => trial.step)),
  };
}

// Running ones come first. Of the others, one that was pruned later ranks higher.
function unrankedOrder(a, b, sign) {
  const keys = ({ state, soFar }) => [
    state === "Running",
    Boolean(soFar),
    state === "Running" ? 0 : (soFar?.step ?? 0),
    sign * (soFar?.value ?? 0),
  ];
  const [first, second] = [keys(a), keys(b)];
  return second.map((key, at) => key - first[at]).find(Boolean) ?? 0;
}

export function modelOf(sweep, trials, now) {
  const sign = sweep.objective?.mode === "Min" ? -1 : 1;
  const parameters = sweep.parameters.map((each) => parameterField(each, trials));
  const last = (each) => each.name.split(".").at(-1);
  for (const each of parameters) {
    each.short =
      /^\d+$/.test(last(each)) || parameters.some((other) => other !== each && last(other) === last(each))
        ? each.name
        : last(each);
  }
  const scored = { text: figure, scale: "linear", missing: "no score" };
  const score = field(SCORE, (trial) => (trial.phase === "Failed" ? undefined : trial.value), scored);
  // Raw scores cannot be compared between tasks.
  const scaled = field(
    "@scaled",
    (trial) => (score.read(trial) === undefined ? undefined : sign * trial.merit),
    scored,
  );
  const task = field("@task", (trial) => trial.task);
  const others = [
    field("@trial", (trial) => trial.index),
    field("@role", role),
    field("@attempts", (trial) => trial.attemptCount),
    ...["phase", "reason", "step", "seed", "name"].map((name) => field(`@${name}`, (trial) => trial[name])),
  ];
  const byIndex = new Map(trials.map((trial) => [trial.index, trial])),
    rowOf = new Map();
  let rank = 0;
  const rows = sweep.leaderboard
    .map((row) => {
      const [own, others] = [row.trials, row.otherTrials ?? []].map((indexes) =>
        indexes.map((index) => byIndex.get(index)),
      );
      const full = {
        ...row,
        trials: own,
        all: [...own, ...others],
        rank: row.mean === undefined ? undefined : ++rank,
      };
      for (const trial of full.all) rowOf.set(trial, full);
      return full.rank ? full : Object.assign(full, { soFar: scoreSoFar(own, sign, sweep.tasks) });
    })
    .sort((a, b) =>
      a.rank || b.rank ? (a.rank ?? Infinity) - (b.rank ?? Infinity) : unrankedOrder(a, b, sign),
    );
  const varied = parameters.filter((each) => each.varies),
    hasTasks = sweep.tasks.length > 0;
  return {
    sweep,
    trials,
    now,
    sign,
    byIndex,
    rows,
    rowOf,
    parameters,
    varied,
    winner: trials.find((trial) => trial.name === sweep.best?.trial),
    fields: [...parameters, score, ...(hasTasks ? [task, scaled] : []), ...others],
    inputs: hasTasks ? [...varied, task] : varied,
    output: hasTasks ? scaled : score,
  };
}

// Such as "lr=3e-4", for each of the parameters that the trial has.
export function settings(fields, trial) {
  return fields
    .filter((each) => each.read(trial) !== undefined)
    .map((each) => `${each.short ?? each.name}=${each.text(each.read(trial))}`);
}

export const rowName = (row) => (row.rank ? `#${row.rank}` : `trial ${row.trials[0].index}`);

// The best so far may be a trial that still runs, and so has no rank.
export const bestFirst = (model) => [
  ...new Set([model.rowOf.get(model.winner), ...model.rows].filter(Boolean)),
];
