// The best result, and the other things that the Sweep's status and spec tell.
import { element, empty, fill, note, pairs, plainTable, trouble } from "core/dom";
import { counted, exactly, figure, shown } from "core/format";
import { gaveNoScore, rowName, settings } from "core/model";
import { linkTo } from "core/state";

export function trialLink(model, name, text = name) {
  const trial = model.trials.find((each) => each.name === name);
  return trial
    ? element("a", { href: linkTo({ trial: trial.index }), "data-key": `link ${name}` }, text)
    : text;
}

function scoreMeaning({ scope, window, mode, metric }) {
  const end = scope.toLowerCase();
  const which =
    end === "average"
      ? "mean of all reports"
      : window > 1
        ? `mean of the ${end} ${window} reports`
        : `${end} report`;
  return `${mode} of ${metric}, ${which}`;
}

function certainty(best) {
  const seeds = `Mean of ${counted(best.seeds ?? 1, best.confirmed ? "fresh seed" : "seed")}${best.tasks ? ` on each of ${counted(best.tasks.length, "task")}` : ""}`;
  if (best.failedSeeds) {
    return `${seeds}, ${best.failedSeeds} of them ${best.stoppedSeeds ? "failed or stopped" : "failed"}. Each of those counts as the worst final score, so there is no interval.`;
  }
  if (best.interval)
    return `${seeds}; 95% interval ${figure(best.interval.low, 4)} to ${figure(best.interval.high, 4)}`;
  return "This is one seed's score, so it has no interval. For one, set repeats or confirm.";
}

// A strip for each of the best configurations, in the planner's order, with its seeds, mean and interval.
function seedStrips(model) {
  const state = model.rows[0]?.state;
  const rows = model.rows
    .filter((row) => row.rank && (state !== "Confirmed" || row.state === state))
    .slice(0, 5);
  const scores = (row) => row.trials.filter((trial) => !gaveNoScore(trial) && trial.value !== undefined);
  const all = rows.flatMap((row) => [
    row.mean,
    ...scores(row).map((trial) => trial.value),
    ...Object.values(row.interval ?? {}),
  ]);
  const low = Math.min(...all),
    span = Math.max(...all) - low,
    at = (value) => (span ? (100 * (value - low)) / span : 50);
  return element(
    "div",
    { className: "strips" },
    rows.map((row, place) =>
      element(
        "div",
        { style: `--series: var(--series-${place})` },
        element("b", {}, rowName(row)),
        element(
          "div",
          { className: "strip" },
          row.interval &&
            element("i", {
              className: "interval",
              style: `left: ${at(row.interval.low)}%; right: ${100 - at(row.interval.high)}%`,
            }),
          scores(row).map((trial) =>
            element("i", {
              className: "seed",
              style: `left: ${at(trial.value)}%`,
              title: `trial ${trial.index}: ${figure(trial.value)}`,
            }),
          ),
          element("i", { className: "mean", style: `left: ${at(row.mean)}%` }),
        ),
        element(
          "span",
          {},
          figure(row.mean, 4),
          row.failedSeeds && element("small", { className: "Failed" }, ` ${row.failedSeeds} failed`),
        ),
      ),
    ),
  );
}

function ties(model, names) {
  const rows = names
    .map((name) => model.rowOf.get(model.trials.find((trial) => trial.name === name)))
    .filter(Boolean);
  const listed =
    rows.slice(0, 4).map(rowName).join(", ") + (rows.length > 4 ? ` and ${rows.length - 4} more` : "");
  return rows.length > 0 && trouble(`Not significantly better than ${listed} of the leaderboard.`);
}

function origin(model, best) {
  const { codeHash, gitCommit, gitDirty, imageDigest } = best.provenance ?? {};
  const ran = [
    codeHash && `code ${codeHash.slice(0, 19)}`,
    gitCommit && `commit ${gitCommit.slice(0, 12)}${gitDirty ? " with changes" : ""}`,
    imageDigest && `image ${imageDigest.slice(0, 19)}`,
  ];
  const saved =
    best.checkpointStep === undefined
      ? "Its checkpoint"
      : `Its checkpoint is from step ${best.checkpointStep}`;
  return [
    note(
      best.seeds > 1 ? "The best seed is " : "The trial is ",
      trialLink(model, best.trial),
      `, scored at step ${best.step}. `,
      best.checkpoint
        ? [`${saved}: `, element("code", {}, best.checkpoint)]
        : "It has no checkpoint of that score.",
    ),
    ran.some(Boolean) && note(ran.filter(Boolean).join(", ")),
  ];
}

export function winnerView() {
  const title = element("span"),
    body = element("div");

  function update({ model }) {
    const { best, objective, phase } = model.sweep,
      over = ["Succeeded", "Failed"].includes(phase);
    fill(title, over ? "Winner" : "Best so far");
    if (!objective)
      return fill(
        body,
        empty(
          "The Sweep has no objective. To rank its trials by a metric, run rlsweep best with --metric and --mode.",
        ),
      );
    if (!best)
      return fill(
        body,
        empty(
          over
            ? "No trial has a usable score. The failures below say why."
            : "There is no result yet. It appears once a configuration has a score on all its seeds.",
        ),
      );
    fill(
      body,
      note(scoreMeaning(objective)),
      element("div", { className: "score" }, figure(best.value)),
      element("p", {}, certainty(best)),
      best.tasks
        ? plainTable(
            ["Task", "Score", "Best trial"],
            best.tasks.map((task) => [
              task.name,
              figure(task.value) + (task.pruned ? " when pruned" : ""),
              trialLink(model, task.trial),
            ]),
          )
        : best.seeds > 1 && seedStrips(model),
      ties(model, best.tiedWith ?? []),
      best.cutShort && trouble("The GPU budget ran out before this trial finished."),
      best.mixedCode && trouble("It was ranked against trials that ran different code."),
      pairs(
        model.parameters
          .filter((each) => each.read(best) !== undefined)
          .map((each) => [
            each.name,
            element("span", { title: exactly(each.read(best)) }, shown(each.read(best), 6)),
          ]),
      ),
      origin(model, best),
    );
  }

  return { id: "winner", title, width: 2, body, update };
}

function tableView(id, title, rowsOf, content) {
  const body = element("div");
  return {
    id,
    title,
    body,
    shown: ({ model }) => rowsOf(model.sweep)?.length > 0,
    update: ({ model }) => fill(body, content(model, rowsOf(model.sweep))),
  };
}

export const scheduleView = () =>
  tableView(
    "schedule",
    "The parameters that trained the winner's weights",
    (sweep) => sweep.best?.schedule,
    (model, schedule) =>
      plainTable(
        ["From step", "Trial", ...model.parameters.map((each) => each.name)],
        schedule.map((entry) => [
          String(entry.step),
          trialLink(model, entry.trial),
          ...model.parameters.map((each) => each.text(each.read(entry))),
        ]),
      ),
  );

export const rankingsView = () =>
  tableView(
    "rankings",
    "Rankings",
    (sweep) => sweep.rankings,
    (model, rankings) =>
      plainTable(
        ["Ranking", "Score", "Step", "Trial", "Parameters"],
        rankings.map((best) => [
          best.name,
          figure(best.value) + (best.failures ? ` (${best.failures})` : ""),
          shown(best.step),
          trialLink(model, best.trial),
          settings(model.parameters, best).join(", "),
        ]),
      ),
  );

export const configView = () =>
  tableView(
    "config",
    "Fixed config",
    (sweep) => sweep.config,
    (_, config) =>
      element("div", { className: "columns" }, pairs(config.map(([name, value]) => [name, exactly(value)]))),
  );
