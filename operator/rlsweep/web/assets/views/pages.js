// Shows a sweep's page or one of its trials' pages, as the URL says.
import { state } from "core/state";
import { sweepPage } from "views/sweep_page";
import { trialPage } from "views/trial_page";

// The sweep's page is kept while a trial's is shown, so that going back finds it as it was.
export function pagesOfSweep(root, moreForTrial = () => []) {
  const whole = sweepPage();
  let page = null,
    shownTrial,
    scroll = 0;

  function update(context, byUser) {
    const trial = state().get("trial"),
      turned = !page || trial !== shownTrial,
      first = !page;
    if (turned) {
      if (page === whole) scroll = scrollY;
      else page?.close();
      [page, shownTrial] = [
        trial === null ? whole : trialPage(Number(trial), moreForTrial(Number(trial))),
        trial,
      ];
      root.replaceChildren(page.node);
    }
    page.update(context, byUser);
    if (!turned) return;
    document.title = `${trial === null ? "" : `Trial ${trial} · `}${context.model.sweep.name} · rlsweep`;
    scrollTo(0, page === whole ? scroll : 0);
    // So that the keyboard goes on from the top of the new page.
    if (!first) Object.assign(page.node, { tabIndex: -1 }).focus({ preventScroll: true });
  }

  return { update, close: () => new Set([whole, page]).forEach((each) => each?.close()) };
}
