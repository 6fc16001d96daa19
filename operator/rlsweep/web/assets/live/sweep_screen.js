// One sweep and its trials, kept up to date with the changes that the server sends.
import { empty } from "core/dom";
import { modelOf } from "core/model";
import { actionsOf } from "live/actions";
import { call } from "live/api";
import { liveTrialViews } from "live/trial_views";
import { pagesOfSweep } from "views/pages";

export function sweepScreen(root, id) {
  const pages = pagesOfSweep(root, (trial) => liveTrialViews(id, trial)),
    actions = actionsOf(id),
    rows = new Map();
  let since = "",
    model = null;
  const live = {
    sweepActions: actions.sweepActions,
    trialActions: (trials, several) => actions.trialActions(model.sweep, trials, several),
    curves: (asked) => call("curves", { sweep: id }, asked),
    importance: () => call("importance", { sweep: id }),
  };

  function take({ version, sweep, trials, indexes, now }) {
    since = version ?? "";
    if (!sweep) return;
    for (const trial of trials) rows.set(trial.index, trial);
    model = modelOf(
      sweep,
      indexes.map((index) => rows.get(index)),
      now,
    );
    pages.update({ model, live }, false);
  }

  root.replaceChildren(empty(`Reading the trials of ${id}…`));
  return {
    ask: () => call("sweep", { sweep: id, since }),
    take,
    isEmpty: () => !model,
    changed: () => model && pages.update({ model, live }, true),
    close: pages.close,
  };
}
