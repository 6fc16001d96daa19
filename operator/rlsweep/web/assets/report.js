// Starts the report, whose data is in the page.
import { element } from "core/dom";
import { clock } from "core/format";
import { modelOf } from "core/model";
import { pagesOfSweep } from "views/pages";

const { sweep, trials, now, importance } = JSON.parse(document.getElementById("data").textContent);
const pages = pagesOfSweep(document.getElementById("page")),
  context = { model: modelOf(sweep, trials, now), importance };

document.body.append(element("footer", { className: "note" }, `Written by rlsweep, as of ${clock(now)}.`));
addEventListener("hashchange", () => pages.update(context, true));
pages.update(context, true);
