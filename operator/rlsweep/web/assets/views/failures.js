// The failed trials, grouped by cause. Each has its own message and its last lines of output.
import { button, element, fill } from "core/dom";
import { counted } from "core/format";
import { change, joined, linkTo } from "core/state";

const FIRST_CAUSES = 30;

export const logTail = (trial) =>
  element("pre", { tabIndex: 0 }, trial.logTail?.join("\n") || "The trial printed nothing.");

function causesOf(trials) {
  const groups = Map.groupBy(
    trials.filter((trial) => trial.phase === "Failed"),
    (trial) => `${trial.reason}: ${trial.cause}`,
  );
  return [...groups].sort(([, a], [, b]) => b.length - a.length);
}

export function failuresView() {
  const body = element("div"),
    opened = new Set();

  function update({ selection, model }, redraw) {
    // Its content is built only once it is open, since there may be thousands.
    const details = (key, summary, content) =>
      element(
        "details",
        {
          open: opened.has(key),
          ontoggle: ({ target }) => {
            if (target.open === opened.has(key)) return;
            opened[target.open ? "add" : "delete"](key);
            redraw();
          },
        },
        element("summary", { "data-key": key }, summary),
        opened.has(key) && content(),
      );
    const own = (trial) =>
      details(
        trial.name,
        [
          element("a", { href: linkTo({ trial: trial.index }) }, `trial ${trial.index}`),
          `: ${trial.message ?? trial.reason}`,
        ],
        () => logTail(trial),
      );
    const causes = causesOf(selection.trials),
      listed = opened.has("all") ? causes : causes.slice(0, FIRST_CAUSES);
    const hidden = model.trials.filter((trial) => trial.phase === "Failed" && !selection.has(trial)).length;
    fill(
      body,
      listed.map(([key, trials]) =>
        details(
          key,
          [
            element("b", { className: "Failed" }, trials[0].reason),
            ` in ${counted(trials.length, "trial")}`,
            trials.some((trial) => trial.message !== trials[0].message) ? ", such as: " : ": ",
            trials[0].message,
          ],
          () => [
            button(`Select ${trials.length > 1 ? "these trials" : "this trial"}`, () =>
              change({ picked: joined(trials.map((trial) => trial.index)), only: 1 }),
            ),
            ...trials.map(own),
          ],
        ),
      ),
      listed.length < causes.length &&
        button(`Show all ${causes.length} causes`, () => {
          opened.add("all");
          redraw();
        }),
      hidden > 0 &&
        element("p", { className: "note" }, `The selection leaves out ${counted(hidden, "failed trial")}.`),
    );
  }

  return {
    id: "failures",
    title: "Failures",
    body,
    update,
    shown: ({ model }) => model.trials.some((trial) => trial.phase === "Failed"),
  };
}
