// All sweeps.
import { badge, element, empty, fill, labelled } from "core/dom";
import { cut, duration, figure } from "core/format";
import { change, linkTo, state } from "core/state";
import { dataTable } from "core/table";
import { call } from "live/api";
import { gpuHours, phaseOf, problemsOf, progress } from "views/header";
import { tickColumn } from "views/tables";

const only = (changes) => linkTo(changes, new URLSearchParams());
const small = (text, title) => text && element("small", { title }, text);
const lines = (...children) => element("div", { className: "lines" }, ...children);

function columns(ticked) {
  const toggle = ({ id }) =>
    change({ ticked: ticked.includes(id) ? ticked.filter((each) => each !== id) : [...ticked, id] });
  const spread = ({ failures, interval, seeds }) =>
    failures ??
    (interval
      ? `${figure(interval.low, 4)} to ${figure(interval.high, 4)}`
      : seeds > 1
        ? `${seeds} seeds`
        : "one seed");
  return [
    tickColumn(
      ({ id }) => `Compare ${id}`,
      ({ id }) => ticked.includes(id),
      toggle,
    ),
    {
      id: "name",
      title: "Sweep",
      value: ({ id }) => id,
      className: "wrap",
      cell: ({ id, setup }) =>
        lines(element("a", { href: only({ sweep: id }), "data-key": id }, id), small(setup)),
    },
    { id: "phase", title: "Phase", value: phaseOf, cell: (sweep) => sweep.phase && badge(phaseOf(sweep)) },
    {
      id: "progress",
      title: "Progress",
      value: ({ counts }) => counts?.total,
      cell: (sweep) => sweep.counts && (({ bar, done }) => lines(bar, small(done)))(progress(sweep)),
    },
    {
      id: "best",
      title: "Best",
      value: ({ best }) => best?.value,
      cell: ({ best, objective }) =>
        best && lines(element("b", { title: objective?.metric }, figure(best.value)), small(spread(best))),
    },
    {
      id: "hours",
      title: "GPU-hours",
      value: (sweep) => sweep.gpuHours ?? undefined,
      className: "number",
      cell: (sweep) => sweep.phase && gpuHours(sweep),
    },
    {
      id: "age",
      title: "Age",
      value: ({ created }) => (created ? -created : undefined),
      className: "number",
      cell: ({ created }) => created && duration(Math.max(0, Date.now() / 1000 - created)),
    },
    {
      id: "problem",
      title: "Problem",
      className: "wrap",
      value: (sweep) => problemsOf(sweep)[0]?.[0],
      cell: (sweep) =>
        problemsOf(sweep).map(([name, text]) =>
          lines(element("b", { className: "warning" }, name), small(cut(text, 240), text)),
        ),
    },
  ];
}

export function listScreen(root) {
  const table = dataTable("sweeps", { noun: "sweeps", pageLength: 50 }),
    actions = element("div", { className: "actions" }),
    nothing = element("div");
  const search = element("input", {
    type: "search",
    oninput: () => change({ name: search.value, sweepsPage: null }),
  });
  const page = element(
    "div",
    {},
    element(
      "header",
      {},
      element(
        "div",
        { className: "title" },
        element("h1", {}, "Sweeps"),
        element("div", { className: "controls" }, labelled("Find", search), actions),
      ),
    ),
    element("main", {}, element("section", { id: "sweeps", className: "span-6" }, table.node, nothing)),
  );
  let listing = null,
    text = "",
    shownAt = 0;

  function show() {
    if (!listing) return;
    const { sweeps, firstStep } = listing,
      ticked = state().getAll("ticked"),
      name = state().get("name") ?? "";
    if (!page.isConnected) root.replaceChildren(page);
    if (search.value !== name) search.value = name;
    table.node.hidden = !sweeps.length;
    table.update(
      columns(ticked),
      sweeps.filter(({ id }) => id.includes(name.trim().toLowerCase())),
      "asc.age",
    );
    fill(nothing, !sweeps.length && empty(`There are no sweeps here yet. ${firstStep}`));
    fill(
      actions,
      ticked.length
        ? element(
            "a",
            { className: "button primary", href: only({ compare: ticked }), "data-key": "compare" },
            ticked.length > 1 ? `Compare ${ticked.length} sweeps` : "Compare its best configurations",
          )
        : element("span", { className: "note" }, "Tick sweeps to compare them."),
    );
    shownAt = Date.now();
  }

  function take(answer) {
    if (!answer.sweeps || (JSON.stringify(answer) === text && Date.now() - shownAt < 10_000)) return;
    [listing, text] = [answer, JSON.stringify(answer)];
    show();
  }

  document.title = "Sweeps · rlsweep";
  root.replaceChildren(empty("Looking for sweeps…"));
  return { ask: () => call("sweeps"), take, isEmpty: () => !listing, changed: show };
}
