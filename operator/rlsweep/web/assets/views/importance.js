// Each parameter's share of what a random forest explains.
import { remote } from "core/board";
import { breakable, element, empty, fill, note, trouble } from "core/dom";
import { sentence } from "core/format";

const percent = (share) => `${Math.round(share * 100)}%`;

export function importanceView() {
  const body = element("div"),
    read = remote(body);

  function update({ model, live, importance: stored }, redraw) {
    const ended = model.trials.filter((trial) => trial.end).length;
    const { importance, pending, error } = live
      ? (read("", ended, live.importance, redraw) ?? { pending: true })
      : { importance: stored };
    if (!importance) {
      return fill(
        body,
        error
          ? trouble(sentence(error))
          : empty(
              pending
                ? "Fitting a model…"
                : "This needs at least 8 finished configurations with different scores.",
            ),
      );
    }
    const weak = importance.explained < 0.3;
    fill(
      body,
      element(
        "div",
        { className: weak ? "bars weak" : "bars" },
        importance.shares
          .slice(0, 12)
          .map(([name, share]) =>
            element(
              "div",
              {},
              element("span", {}, breakable(name)),
              element("b", {}, percent(share)),
              element("i", { style: `width: ${100 * share}%` }),
            ),
          ),
      ),
      note(
        `A random forest explains ${percent(importance.explained)} of the variation in the ranks of held-out configurations. `,
        weak ? "That is too little to rely on these bars." : "Each bar is one parameter's share of that.",
        " It is fitted to the search's trials that succeeded or were pruned, whichever are selected.",
      ),
    );
  }

  return {
    id: "importance",
    title: "Parameter importance",
    width: 2,
    body,
    update,
    slow: true,
    shown: ({ model }) => model.inputs.length > 0 && model.sweep.objective,
  };
}
