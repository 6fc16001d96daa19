// Users' text reaches the page only as text nodes and attributes, so it is never read as markup.

export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (name.includes("-") || name === "style") node.setAttribute(name, value);
    else node[name] = value;
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const note = (...text) => element("p", { className: "note" }, ...text);
export const empty = (...text) => element("p", { className: "empty" }, ...text);
export const trouble = (...text) => element("p", { className: "trouble" }, ...text);
export const badge = (phase) => element("span", { className: `badge ${phase}` }, phase);
export const labelled = (text, control) => element("label", {}, text, control);

export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, "data-key": text, ...properties }, text);
}

// A long name may break after its dots, slashes and underscores.
export function breakable(name) {
  return name.split(/(?<=[./_])/).flatMap((part) => [part, element("wbr")]);
}

// After `redraw`, the focus returns to the control that has the same data-key.
export function keepingFocus(parent, redraw) {
  const focused = document.activeElement;
  const key = parent.contains(focused) && focused.dataset.key;
  redraw();
  if (key && document.activeElement !== focused) {
    parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  }
}

// Children that look the same as before are left alone, with their selected text and their scrolling.
export function fill(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  keepingFocus(parent, () => {
    wanted.forEach((child, at) => {
      const old = parent.childNodes[at];
      if (!old) parent.append(child);
      else if (!old.isEqualNode(child)) old.replaceWith(child);
    });
    while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  });
}

// `options` holds pairs of a value and its text.
export function setOptions(select, options, value) {
  const all = options.some(([each]) => each === value) ? options : [...options, [value, value]];
  fill(
    select,
    all.map(([each, text]) => element("option", { value: each }, text)),
  );
  if (select.value !== value) select.value = value;
}

export function plainTable(head, rows) {
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  const table = element(
    "table",
    { className: "plain" },
    head && element("thead", {}, row("th", head)),
    element(
      "tbody",
      {},
      rows.map((cells) => row("td", cells)),
    ),
  );
  return element("div", { className: "scroll" }, table);
}

export function pairs(entries) {
  return element(
    "dl",
    { className: "pairs" },
    entries.map(([name, value]) =>
      element("div", {}, element("dt", {}, breakable(name)), element("dd", {}, value)),
    ),
  );
}
