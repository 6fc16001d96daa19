// The filter, and everything else that makes up the selection, each with a way to clear it.
import { button, element, fill } from "core/dom";
import { counted, cut, exactly } from "core/format";
import { clearSelection, setRanges } from "core/selection";
import { change, state } from "core/state";

function rangeText(field, { keys, low, high, missing }) {
  const name = field.short ?? field.name,
    ends = [low, high].map(exactly);
  const values = keys
    ? keys.map((key) => cut(field.text(JSON.parse(key)), 40))
    : [
        ends[0] && ends[1]
          ? ends.join(" to ")
          : ends[0]
            ? `${ends[0]} or more`
            : ends[1]
              ? `${ends[1]} or less`
              : "any",
      ];
  const listed = [
    ...(values.length > 4 ? [counted(values.length, "value")] : values),
    ...(missing ? [field.missing] : []),
  ];
  return `${name}: ${listed.join(", ") || "nothing"}`;
}

const chip = (text, clear) => button(text, clear, { className: "chip", "aria-label": `Clear ${text}` });

export function selectionBar() {
  const input = element("input", {
    type: "search",
    id: "filter",
    placeholder: "Filter, such as lr<1e-3 score>100 or failed",
    spellcheck: false,
    autocomplete: "off",
    "aria-label": "Filter",
    "aria-describedby": "selected",
    oninput: () => change({ filter: input.value, trialsPage: null, leaderboardPage: null }),
  });
  const status = element("span", { id: "selected", role: "status" }),
    chips = element("span", { className: "chips" });
  const node = element("div", { className: "selection", role: "search" }, input, status, chips);

  addEventListener("keydown", (event) => {
    if (!node.isConnected || document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") clearSelection();
    if (event.key === "/" && !event.target.matches("input, select")) {
      event.preventDefault();
      input.focus();
    }
  });

  function update({ model, selection, live }) {
    const typed = state().get("filter") ?? "",
      { ranges, picked, error, active, trials } = selection;
    if (input.value !== typed) input.value = typed;
    input.ariaInvalid = String(Boolean(error));
    node.classList.toggle("active", active);
    status.className = error ? "error" : "";
    fill(
      status,
      error ??
        (active
          ? `${trials.length.toLocaleString("en")} of ${counted(model.trials.length, "trial")} selected`
          : "Type, drag in a plot or tick rows to select trials in every view."),
    );
    fill(
      chips,
      [...ranges].map(([each, range]) => chip(rangeText(each, range), () => setRanges([[each, null]]))),
      picked.size > 0 && chip(`${picked.size} picked`, () => change({ picked: null, only: null })),
      active && button("Clear selection", clearSelection, { title: "Esc" }),
      active && live?.trialActions(trials, true),
    );
  }

  return { node, update };
}
