// The page of one trial.
import { board } from "core/board";
import { badge, element, empty, fill, note, pairs, plainTable, trouble } from "core/dom";
import { clock, duration, exactly, figure, sentence } from "core/format";
import { role, rowName, secondsRun } from "core/model";
import { linkTo } from "core/state";
import { curvesView } from "views/curves";
import { logTail } from "views/failures";
import { configView, trialLink } from "views/winner";

function aboutView() {
  const body = element("div");

  function update({ model, trial }) {
    const row = model.rowOf.get(trial);
    const facts = [
      ["Step", trial.step],
      ["Seed", trial.seed],
      ["Task", trial.task],
      ["Device", trial.device],
      ["Running time", trial.start && duration(secondsRun(trial, model.now))],
      [
        "Role",
        trial.parent ? ["clone of ", trialLink(model, trial.parent)] : trial.confirmation && role(trial),
      ],
      ["On the leaderboard", row?.rank && rowName(row)],
    ];
    fill(
      body,
      element(
        "div",
        { className: "score" },
        (trial.phase !== "Failed" && figure(trial.value)) || element("small", {}, "It has no score."),
      ),
      pairs(facts.filter(([, value]) => value || value === 0)),
      element("h3", {}, "Parameters"),
      pairs(
        model.parameters
          .filter((each) => each.read(trial) !== undefined)
          .map((each) => [each.name, exactly(each.read(trial))]),
      ),
      trial.checkpoint && note("Its latest checkpoint is ", element("code", {}, trial.checkpoint)),
    );
  }

  return { id: "about", title: "Score", width: 2, body, update };
}

function failureView() {
  const title = element("span"),
    body = element("div");
  const update = ({ trial }) => {
    fill(title, trial.phase === "Failed" ? "Failure" : "The last lines of an earlier attempt, which failed");
    fill(
      body,
      trial.phase === "Failed" &&
        element("p", {}, element("b", { className: "Failed" }, trial.reason), `: ${trial.message ?? ""}`),
      logTail(trial),
    );
  };
  return {
    id: "failure",
    title,
    body,
    update,
    shown: ({ trial }) => trial.phase === "Failed" || trial.logTail,
  };
}

function attemptsView(width) {
  const body = element("div");

  function update({ model, trial }) {
    const rows = trial.attempts.map(({ number, start, end, node, reason, message }) => [
      String(number),
      start ? clock(start) : "not started",
      start && duration((end ?? Math.max(start, model.now)) - start),
      node,
      [
        element("b", {}, reason ?? (end ? "" : start ? "Running" : "Starting")),
        message && `: ${message}`,
      ].filter(Boolean),
    ]);
    const unknown = trial.attemptCount - rows.length;
    fill(
      body,
      rows.length > 0 &&
        plainTable(
          ["Attempt", "Started", "Ran for", trial.attempts.some(({ node }) => node) && "Node", "Outcome"],
          rows,
        ),
      unknown > 0
        ? note(`The Trial has no record of the first ${unknown} of its ${trial.attemptCount} attempts.`)
        : !rows.length && empty("It has not been launched yet."),
    );
  }

  return { id: "attempts", title: "Attempts", width, body, update };
}

// `more` holds the views that only the live UI has.
export function trialPage(index, more = []) {
  const top = element("header"),
    cards = board([
      failureView(),
      aboutView(),
      curvesView(4),
      attemptsView(more.length ? 4 : 6),
      ...more,
      configView(),
    ]);

  function update(context, byUser) {
    const { model, live } = context,
      trial = model.byIndex.get(index);
    const back = element("a", { href: linkTo({ trial: null }), "data-key": "back" }, `← ${model.sweep.name}`);
    cards.node.hidden = !trial;
    if (!trial)
      return fill(
        top,
        element("p", {}, back),
        empty("The sweep has no such trial. Go back to see those that it has."),
      );
    const explained =
      trial.phase !== "Failed" &&
      trial.reason &&
      ` · ${trial.reason}${trial.message ? `: ${trial.message}` : ""}`;
    fill(
      top,
      element("p", {}, back),
      element(
        "div",
        { className: "title" },
        element(
          "div",
          {},
          element("h1", {}, trial.displayName ?? `Trial ${index}`, " ", badge(trial.phase)),
          note(trial.name, explained),
        ),
        element("div", { className: "actions" }, live?.trialActions([trial])),
      ),
      (trial.warnings ?? []).map(({ reason, message }) =>
        trouble(element("b", {}, `${reason}: `), sentence(message)),
      ),
    );
    cards.update({ ...context, trial, selection: { active: false, has: () => true } }, byUser);
  }

  return { node: element("div", {}, top, cards.node), update, close: cards.close };
}
