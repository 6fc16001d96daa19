// Lays views out as cards, and decides when each is drawn again.
import { element } from "core/dom";

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

let pressedAt = 0;
addEventListener(
  "pointerdown",
  () => {
    pressedAt = Date.now();
  },
  true,
);
for (const name of ["pointerup", "pointercancel", "pointermove", "change", "blur"]) {
  addEventListener(
    name,
    (event) => {
      if (!event.buttons && (name !== "blur" || event.target === window)) pressedAt = 0;
    },
    true,
  );
}

// Drawing again in the middle of a click or a drag would cancel it.
export async function pointerReleased() {
  while (Date.now() - pressedAt < 20_000) await sleep(50);
}

const REDRAWS = new Set();
const redrawAll = () => REDRAWS.forEach((redraw) => redraw());
addEventListener("resize", redrawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawAll);

// A view has an `id`, a `title`, a `width` out of 6, its `body`, and `update(context, redraw)`. It may have `controls`
// and `shown(context)`. A `slow` one is drawn after the others, and seldom while it is out of sight.
export function board(views) {
  const cards = views.map((view) => ({
    view,
    stale: false,
    unseenRestsUntil: 0,
    restsUntil: 0,
    node: element(
      "section",
      { id: view.id, className: `span-${view.width ?? 6}`, "aria-labelledby": `${view.id}-title` },
      element(
        "div",
        { className: "heading" },
        element("h2", { id: `${view.id}-title` }, view.title),
        view.controls,
      ),
      view.body,
    ),
  }));
  const node = element(
    "main",
    {},
    cards.map((card) => card.node),
  );
  let context = null,
    timer = null,
    working = false;

  const inSight = ({ node: card }) =>
    ((box) => box.bottom > -100 && box.top < innerHeight + 100)(card.getBoundingClientRect());
  const redraw = (card) => {
    Object.assign(card, { stale: true, restsUntil: 0 });
    work();
  };
  const redrawNow = (card) => card.view.update(context, () => redrawNow(card));

  async function work() {
    if (working) return;
    working = true;
    node.ariaBusy = "true";
    try {
      for (;;) {
        await painted();
        await pointerReleased();
        const stale = cards.filter((card) => node.isConnected && card.stale && !card.node.hidden);
        const due = stale.filter((card) => card.unseenRestsUntil <= Date.now() || inSight(card));
        clearTimeout(timer);
        if (!due.length) {
          if (stale.length)
            timer = setTimeout(work, Math.min(...stale.map((card) => card.unseenRestsUntil)) - Date.now());
          break;
        }
        const ready = due.filter((card) => card.restsUntil <= Date.now()),
          card = ready.find(inSight) ?? ready[0],
          start = Date.now();
        if (!card) {
          await sleep(50);
          continue;
        }
        card.stale = false;
        await card.view.update(context, () => redraw(card));
        // A large plot must leave the browser time for the user.
        const took = Date.now() - start;
        card.restsUntil = card.stale ? 0 : Date.now() + 2 * took;
        card.unseenRestsUntil = Date.now() + 1000 + 30 * took;
      }
    } finally {
      working = false;
      node.ariaBusy = "false";
    }
  }

  // `byUser` says that the user has changed something, rather than the sweep.
  function update(given, byUser) {
    context = given;
    for (const card of cards) {
      card.node.hidden = card.view.shown ? !card.view.shown(context) : false;
      if (card.view.slow) Object.assign(card, { stale: true }, byUser && { restsUntil: 0 });
      else if (!card.node.hidden) redrawNow(card);
    }
    work();
  }

  const observer = new IntersectionObserver(() => context && work(), { rootMargin: "90px" });
  for (const card of cards) observer.observe(card.node);
  const again = () => context && node.isConnected && update(context, true);
  REDRAWS.add(again);
  return {
    node,
    update,
    close: () => {
      observer.disconnect();
      REDRAWS.delete(again);
    },
  };
}

// For data that a view gets from the server. The returned function gives the last answer for `key`, if there is one,
// and asks again whenever `key` or `stamp` changes, or the answer says that it is pending.
export function remote(node) {
  let wanted = null,
    answer = null,
    busy = false;

  async function keepAsking() {
    busy = true;
    for (let asked = null; node.isConnected && (asked !== wanted || answer.value.pending);) {
      if (asked?.key === wanted.key) await sleep(700);
      asked = wanted;
      const old = answer?.key === asked.key ? answer : null;
      const value = await asked
        .ask()
        .catch((error) => ({ ...old?.value, pending: true, error: error.message }));
      answer = { key: asked.key, value, text: JSON.stringify(value) };
      if (answer.text !== old?.text) wanted.redraw?.();
    }
    wanted = node.isConnected ? wanted : null;
    busy = false;
  }

  return (key, stamp, ask, redraw) => {
    if (wanted?.key !== key || wanted.stamp !== stamp) {
      wanted = { key, stamp, ask, redraw: redraw ?? wanted?.redraw };
      if (!busy) keepAsking();
    }
    return answer?.key === key ? answer.value : undefined;
  };
}
