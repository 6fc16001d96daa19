// Starts the live UI: shows the screen that the URL names, and keeps asking the server for its changes.
import { pointerReleased, sleep } from "core/board";
import { element, empty, fill } from "core/dom";
import { clock, sentence } from "core/format";
import { state } from "core/state";
import { call, Offline } from "live/api";
import { compareScreen } from "live/compare_screen";
import { listScreen } from "live/list_screen";
import { sweepScreen } from "live/sweep_screen";

// Asking is cheap, since the server watches the cluster. A stream for each tab would use up the six
// connections that a browser allows for one server.
const POLL = 250,
  HIDDEN_POLL = 4000;

const root = document.getElementById("page"),
  place = element("span", { className: "note" });
const light = element("span", { id: "connection" }),
  banner = element("div", { id: "banner", role: "alert" });
let screen = null,
  shown = null;

function showConnection(problem, heardAt) {
  light.className = problem ? "lost" : "";
  fill(light, problem ? "Not live" : screen.frozen ? "Connected" : "Live");
  fill(
    banner,
    problem &&
      `${sentence(problem)} ${heardAt ? `This page is as of ${clock(heardAt / 1000)}, and keeps trying.` : "This page keeps trying."}`,
  );
}

// A screen has `ask`, `take(answer)`, `isEmpty`, `changed` for a new URL, and may have `close`. A `frozen` one shows one moment.
async function follow(own) {
  for (let heardAt = null; screen === own;) {
    let problem = null,
      answer = null;
    try {
      answer = await own.ask();
      problem = answer.problem;
    } catch (error) {
      problem = error.message;
      if (error instanceof Offline) await sleep(500);
    }
    await pointerReleased();
    if (screen !== own) return;
    const start = Date.now();
    if (answer) own.take(answer);
    heardAt = problem || own.isEmpty() ? heardAt : Date.now();
    showConnection(problem, heardAt);
    if (problem && own.isEmpty())
      fill(
        root,
        empty(
          "There is nothing to show until that is put right. ",
          element("a", { href: "#" }, "See all sweeps."),
        ),
      );
    // A large sweep takes long to show, and must leave the browser time for the user.
    const pause = Math.max(problem ? 1000 : POLL, 2 * (Date.now() - start));
    await sleep(pause);
    for (let waited = pause; document.hidden && waited < HIDDEN_POLL; waited += 1000) await sleep(1000);
  }
}

function route() {
  const sweep = state().get("sweep"),
    compared = state().getAll("compare"),
    wanted = JSON.stringify([sweep, compared]);
  if (wanted === shown) return screen.changed();
  screen?.close?.();
  shown = wanted;
  screen = sweep
    ? sweepScreen(root, sweep)
    : compared.length
      ? compareScreen(root, compared)
      : listScreen(root);
  scrollTo(0, 0);
  follow(screen);
}

document.body.prepend(
  element(
    "nav",
    {},
    element("a", { href: "#", className: "brand" }, "rlsweep"),
    element("a", { href: "#" }, "All sweeps"),
    place,
    light,
  ),
  banner,
);
addEventListener("hashchange", route);
route();
call("place").then(
  (answer) => fill(place, answer.place),
  () => {},
);
// Loading Plotly keeps the browser busy, so a sweep's page shows its tables first.
if (!state().has("sweep")) setTimeout(() => import("plotly").catch(() => {}), 100);
