// The leaderboard of configurations, and the table of trials.
import { badge, element, labelled, note } from "core/dom";
import { duration, exactly, figure } from "core/format";
import { role, SCORE, secondsRun } from "core/model";
import { togglePicked } from "core/selection";
import { change, linkTo, state } from "core/state";
import { dataTable } from "core/table";

const column = (id, title, value, cell, className) => ({
  id,
  title,
  value,
  cell: (row) => cell(value(row), row),
  className,
});
const clipped = (text, title = text) => element("span", { className: "clipped", title }, text);

export function tickColumn(label, checked, toggle) {
  const cell = (row) =>
    element("input", {
      type: "checkbox",
      checked: checked(row),
      "aria-label": label(row),
      "data-key": label(row),
      onchange: () => toggle(row),
    });
  return { id: "@tick", title: "", cell, className: "tick" };
}

const indexLink = (trial) =>
  element(
    "a",
    { href: linkTo({ trial: trial.index }), title: trial.name, "data-key": `open ${trial.index}` },
    String(trial.index),
  );

function parameterColumns(fields, trialOf) {
  return fields.map((field) =>
    column(
      field.id,
      field.name,
      (row) => field.read(trialOf(row)),
      (value) => clipped(field.text(value), exactly(value)),
    ),
  );
}

function meanCell(mean, { rank, soFar }) {
  return rank
    ? element("b", {}, figure(mean))
    : soFar && [element("small", {}, `step ${soFar.step}: `), figure(mean, 4)];
}

export function leaderboardView() {
  let current = null;
  const table = dataTable("leaderboard", {
    noun: "configurations",
    pageLength: 10,
    rowClass: (row) => (row.all.includes(current.winner) ? "best" : ""),
  });
  const footnote = note();

  function update({ model, selection }) {
    current = model;
    const matching = new Set(selection.matching),
      some = (name) => model.rows.some((row) => row[name] !== undefined);
    const seeded = model.rows.some((row) => row.all.length > 1),
      place = new Map(model.rows.map((row, at) => [row, at]));
    const picked = (row) => row.all.filter((trial) => selection.picked.has(trial.index));
    const toggle = (row) =>
      togglePicked((picked(row).length ? picked(row) : row.all).map((trial) => trial.index));
    const links = ({ trials }) => [
      ...trials.slice(0, 5).flatMap((trial) => [indexLink(trial), " "]),
      trials.length > 5 && `+${trials.length - 5}`,
    ];
    const columns = [
      tickColumn(
        (row) => `Select the configuration of trial ${row.trials[0].index}`,
        (row) => picked(row).length > 0,
        toggle,
      ),
      column(
        "@rank",
        "#",
        (row) => place.get(row),
        (_, row) => row.rank,
        "number",
      ),
      column("@mean", seeded ? "Mean" : "Score", (row) => row.mean ?? row.soFar?.value, meanCell, "number"),
      some("interval") &&
        column(
          "@interval",
          "95% interval",
          (row) => row.interval?.low,
          (_, { interval }) => interval && `${figure(interval.low, 4)} to ${figure(interval.high, 4)}`,
        ),
      seeded &&
        column(
          "@seeds",
          model.sweep.tasks.length ? "Seeds per task" : "Seeds",
          (row) => row.seeds,
          (seeds, row) => [
            seeds,
            row.failedSeeds &&
              element(
                "span",
                { className: "Failed" },
                ` (${row.failedSeeds} of ${row.trials.length} failed)`,
              ),
          ],
        ),
      ...model.sweep.tasks.map((task) =>
        column(
          `@on ${task}`,
          task,
          (row) => row.tasks?.[task],
          (value) => figure(value),
          "number",
        ),
      ),
      some("searchMean") &&
        column(
          "@search",
          "In the search",
          (row) => row.searchMean,
          (mean) => figure(mean),
          "number",
        ),
      column("@state", "State", (row) => row.state, badge),
      column(
        "@trials",
        seeded ? "Trials" : "Trial",
        (row) => row.trials[0].index,
        (_, row) => links(row),
      ),
      ...parameterColumns(
        model.varied.map((field) => ({ ...field, name: field.short })),
        (row) => row.trials[0],
      ),
    ];
    table.update(
      columns.filter(Boolean),
      model.rows.filter((row) => row.all.some((trial) => matching.has(trial))),
      "asc.@rank",
    );
    footnote.textContent = some("failedSeeds")
      ? "A failed seed counts as the worst final score, and a configuration with fewer failed seeds ranks higher."
      : "";
  }

  return {
    id: "leaderboard",
    title: "Leaderboard",
    body: [table.node, footnote],
    update,
    shown: ({ model }) => model.rows.length > 0 && model.sweep.objective,
  };
}

export function trialsView() {
  let current = null;
  const table = dataTable("trials", {
    noun: "trials",
    pageLength: 25,
    rowClass: (trial) => (trial === current.winner ? "best" : ""),
  });
  const only = element("input", {
    type: "checkbox",
    onchange: () => change({ only: only.checked ? 1 : null }),
  });
  const controls = element("div", { className: "controls" }, labelled(only, "Only those picked"));

  function update({ model, selection }) {
    current = model;
    const optional = (id, title, read) =>
      model.trials.some(read) && column(id, title, read, (text) => clipped(text ?? ""));
    const columns = [
      tickColumn(
        (trial) => `Select trial ${trial.index}`,
        (trial) => selection.picked.has(trial.index),
        (trial) => togglePicked([trial.index], false),
      ),
      column(
        "@trial",
        "Trial",
        (trial) => trial.index,
        (_, trial) => indexLink(trial),
        "number",
      ),
      column("@phase", "Phase", (trial) => trial.phase, badge),
      column(
        SCORE,
        "Score",
        model.fields.find((field) => field.id === SCORE).read,
        (value) => figure(value),
        "number",
      ),
      column(
        "@step",
        "Step",
        (trial) => trial.step,
        (step) => step,
        "number",
      ),
      optional("@name", "Name", (trial) => trial.displayName),
      optional("@task", "Task", (trial) => trial.task),
      optional("@role", "Role", (trial) => (role(trial) === "search" ? undefined : role(trial))),
      column(
        "@time",
        "Time",
        (trial) => secondsRun(trial, model.now),
        (seconds, trial) => trial.start && duration(seconds),
        "number",
      ),
      column(
        "@reason",
        "Reason",
        (trial) => trial.reason,
        (reason, trial) => clipped(reason ?? "", trial.message),
      ),
      ...parameterColumns(model.parameters, (trial) => trial),
      column(
        "@seed",
        "Seed",
        (trial) => trial.seed,
        (seed) => seed,
        "number",
      ),
    ];
    only.checked = state().has("only");
    controls.hidden = !selection.picked.size;
    const byScore = model.sweep.objective && !model.sweep.tasks.length;
    table.update(
      columns.filter(Boolean),
      only.checked ? selection.trials : selection.matching,
      byScore ? `${model.sign > 0 ? "desc" : "asc"}.${SCORE}` : "asc.@trial",
    );
  }

  return {
    id: "trials",
    title: "Trials",
    controls,
    body: table.node,
    update,
    shown: ({ model }) => model.trials.length > 0,
  };
}
