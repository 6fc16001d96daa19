"use strict";
// Users' text reaches the page only through element() and plotLabel(), so it is never read as markup.

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

// Shortens and escapes text, because Plotly interprets tags in labels, and %{...} in hover templates.
function plotLabel(text, longest = 60) {
  const short = text.length > longest ? text.slice(0, longest - 1) + "…" : text;
  return short.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function shown(value, digits = 5) {
  if (value === null) return "null";
  if (value === undefined) return "";
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
  return typeof value === "string" ? value : JSON.stringify(value);
}

function parametersText(parameters) {
  return Object.entries(parameters).map(([name, value]) => `${name}=${shown(value)}`).join(", ");
}

function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${shown(seconds / 60, 3)} min` : `${shown(seconds / 3600, 3)} h`;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function note(text) {
  return element("p", { className: "note" }, text);
}

function plainTable(head, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((text) => element(tag, { title: text }, text)));
  const table = element("table", {}, head && row("th", head), ...rows.map((cells) => row("td", cells)));
  return element("div", { className: "scroll" }, table);
}
