// The buttons that steer a sweep. One that cannot be used stays in place, and says why.
import { button, element, fill, labelled } from "core/dom";
import { counted, sentence } from "core/format";
import { call } from "live/api";

const toast = element("div", { id: "toast", role: "status" });
let timer;
document.body.append(toast);

// A success goes away by itself, unless there is more to read.
export function tell(lines, lasting = true) {
  clearTimeout(timer);
  fill(
    toast,
    element(
      "div",
      {},
      lines.map((line) => element("p", {}, sentence(line))),
    ),
    button("Close", () => fill(toast)),
  );
  if (!lasting) timer = setTimeout(() => fill(toast), 6000);
}

// Resolves to whether the user confirmed.
function confirmed(title, text, verb, field) {
  const form = element(
    "form",
    { method: "dialog" },
    element("h2", {}, title),
    element("p", {}, text),
    field,
    element(
      "div",
      { className: "actions" },
      element("button", { value: "yes", className: "primary" }, verb),
      button("Cancel", () => dialog.close()),
    ),
  );
  const dialog = element("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

export function actionsOf(id) {
  let busy = false;

  async function take(action) {
    if (busy) return;
    busy = true;
    tell(["Sending the request"]);
    try {
      const { done, notes } = await call("action", { sweep: id }, action, 150_000);
      tell([done, ...notes], notes.length > 0);
    } catch (error) {
      tell([error.message]);
    }
    busy = false;
  }

  // An unchanged button keeps its old handler, so `about` has to differ whenever the handler does.
  function offer(text, refusal, about, act) {
    const properties = {
      "aria-disabled": String(Boolean(refusal)),
      title: refusal && sentence(refusal),
      "data-key": text.split(" ")[0],
      "data-about": about,
    };
    return button(text, () => (refusal ? tell([refusal]) : act()), properties);
  }

  function sweepActions({ refusals, uid, groupSize }) {
    async function extend() {
      const count = element("input", {
        type: "number",
        min: groupSize,
        step: groupSize,
        value: groupSize * Math.ceil(10 / groupSize),
        required: true,
      });
      const text = `This raises maxTrials.${groupSize > 1 ? ` Each configuration takes ${groupSize} trials.` : ""}`;
      if (await confirmed("Add trials", text, "Extend", labelled("Trials to add", count)))
        take({ name: "extend", uid, count: Number(count.value) });
    }
    return [
      offer("Suspend", refusals.suspend, uid, () => take({ name: "suspend", uid })),
      offer("Resume", refusals.resume, uid, () => take({ name: "resume", uid })),
      offer("Extend…", refusals.extend, uid, extend),
    ];
  }

  // With `several`, each button acts on those of the trials that allow it.
  function trialActions({ uid }, trials, several) {
    return trials.length === 0
      ? []
      : [
          ["stop", "Stop"],
          ["retry", "Retry"],
        ].map(([name, verb]) => {
          const indexes = trials.filter((trial) => !trial.refusals[name]).map((trial) => trial.index);
          const which = indexes.length === 1 ? `trial ${indexes[0]}` : counted(indexes.length, "trial");
          const text =
            name === "stop"
              ? "A stopped trial ends as Pruned, and counts as a failed seed of its configuration. You can retry it later."
              : "Each goes on from its latest checkpoint.";
          return offer(
            several && indexes.length ? `${verb} ${which}` : verb,
            indexes.length ? null : trials[0].refusals[name],
            `${uid} ${indexes}`,
            async () => {
              if (
                (name === "retry" && indexes.length === 1) ||
                (await confirmed(`${verb} ${which}?`, text, verb))
              )
                take({ name, uid, trials: indexes });
            },
          );
        });
  }

  return { sweepActions, trialActions };
}
