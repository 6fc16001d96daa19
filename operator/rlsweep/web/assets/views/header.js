// A sweep's name, progress and problems.
import { badge, element, fill, trouble } from "core/dom";
import { counted, duration, figure, sentence } from "core/format";

const PHASES = ["Succeeded", "Pruned", "Failed", "Running", "Pending"];

export const phaseOf = (sweep) =>
  sweep.abandoned && sweep.phase !== "Suspended" ? "Interrupted" : sweep.phase;

// Pairs of a title and an explanation.
export function problemsOf(sweep) {
  const conditions = sweep.conditions.filter(({ type }) => type !== "Complete" && type !== "Suspended");
  const idle =
    sweep.trouble && sweep.phase !== "Suspended"
      ? [[sweep.phase ? "Not running" : "Unreadable", sweep.trouble]]
      : [];
  return [...idle, ...conditions.map(({ type, reason, message }) => [`${type} (${reason})`, message])];
}

export function progress({ counts, planned }) {
  const total = Math.max(planned ?? 0, counts.total),
    done = counts.succeeded + counts.pruned + counts.failed;
  const parts = PHASES.map((phase) => [phase, counts[phase.toLowerCase()]]).filter(([, count]) => count);
  const words = parts
    .map(([phase, count]) => `${count.toLocaleString("en")} ${phase.toLowerCase()}`)
    .join(", ");
  const bar = element(
    "div",
    { className: "progress", role: "img", "aria-label": words || "no trials", title: words },
    parts.map(([phase, count]) =>
      element("span", { className: phase, style: `width: ${(100 * count) / total}%` }),
    ),
  );
  return { bar, words, done: `${done.toLocaleString("en")} of ${counted(total, "trial")}` };
}

export function gpuHours({ gpuHours: used, maxGPUHours: budget }) {
  return figure(used ?? 0, 3) + (budget ? ` of ${figure(budget)}` : "");
}

export function header() {
  const title = element("div"),
    actions = element("div", { className: "actions" }),
    below = element("div");
  const node = element("header", {}, element("div", { className: "title" }, title, actions), below);

  function update({ model: { sweep, trials }, live }) {
    // The Sweep's own counts may be a moment behind its Trials.
    const counts = Object.fromEntries(
      PHASES.map((phase) => [phase.toLowerCase(), trials.filter((trial) => trial.phase === phase).length]),
    );
    const { bar, words, done } = progress({
      counts: { ...counts, total: trials.length },
      planned: sweep.planned,
    });
    const ending = sweep.conditions.find(
      ({ type, reason }) => type === "Complete" && reason !== "TrialsEnded",
    );
    const facts = [
      `${done} done${words && `: ${words}`}`,
      (sweep.gpuHours > 0 || sweep.maxGPUHours) && `${gpuHours(sweep)} GPU-hours`,
      sweep.timeLeft &&
        `${sweep.timeLeft.atMost ? "at most" : "about"} ${duration(sweep.timeLeft.seconds)} left`,
      ending && `ended with ${ending.reason}`,
    ];
    fill(
      title,
      element("h1", {}, sweep.name, " ", badge(phaseOf(sweep))),
      element("p", { className: "note", id: "setup" }, sweep.setup),
    );
    fill(actions, live?.sweepActions(sweep));
    fill(
      below,
      element(
        "div",
        { className: "facts" },
        bar,
        element("span", { title: ending?.message }, facts.filter(Boolean).join(" · ")),
      ),
      problemsOf(sweep).map(([name, text]) => trouble(element("b", {}, `${name}: `), sentence(text))),
    );
  }

  return { node, update };
}
