// The filter's language: terms such as lr<1e-3, hiddens=[64,64] or failed, all of which must hold.
import { keyOf, tidy } from "core/format";
import { role } from "core/model";

export class FilterError extends Error {}

const LONGEST = 2000;
const COMPARISON = /^([^\s,=<>!"']+)\s*(<=|>=|!=|==|=|<|>)\s*/;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const ORDERS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };

// A value ends at a space or a comma, unless that is inside brackets or quotes.
function valueAt(text) {
  let depth = 0,
    quote = null,
    at = 0;
  for (; at < text.length; at += 1) {
    const character = text[at];
    if (quote) quote = character === quote ? null : quote;
    else if ("\"'".includes(character) && (depth || !at)) quote = character;
    else if ("[{(".includes(character)) depth += 1;
    else if ("]})".includes(character)) depth = Math.max(0, depth - 1);
    else if (!depth && /[\s,]/.test(character)) break;
  }
  if (quote || depth) throw new FilterError(`${text} lacks its closing ${quote ? "quote" : "bracket"}.`);
  return text.slice(0, at);
}

const unquoted = (text) => text.match(/^(["'])(.*)\1$/s)?.[2] ?? text;

function fieldNamed(name, fields) {
  const tests = [
    (each) => each.id === name,
    (each) => each.name.toLowerCase() === name.toLowerCase(),
    (each) => each.name.endsWith(`.${name}`),
  ];
  const found = tests.map((test) => fields.filter(test)).find((list) => list.length);
  if (found?.length === 1) return found[0];
  const names = (found ?? fields).map((each) => each.name).join(", ");
  throw new FilterError(
    found
      ? `${name} could mean several parameters. Use one of ${names}.`
      : `There is no ${name}. Use one of ${names}.`,
  );
}

function equality(field, text) {
  if (NUMBER.test(text)) {
    // A long number also equals the rounded text that the page shows for it.
    return (value) =>
      typeof value === "number"
        ? tidy(value) === tidy(Number(text)) || field.text(value) === text
        : value === text;
  }
  const plain = unquoted(text),
    word = plain.toLowerCase().replace(/^none$/, "null");
  if (word === field.missing) return (value) => value === undefined || value === plain;
  let key = null;
  try {
    key = plain === text ? keyOf(JSON.parse(/^(true|false|null)$/.test(word) ? word : text)) : null;
  } catch {
    if (/^[[{]/.test(text)) key = text.replaceAll(" ", "");
  }
  const sameText = (value) =>
    value === plain || (field.id.startsWith("@") && value.toLowerCase() === plain.toLowerCase());
  // A list of words may be written without their quotes.
  return (value) =>
    typeof value === "string"
      ? sameText(value)
      : value !== undefined && [keyOf(value), keyOf(value).replaceAll('"', "")].includes(key);
}

function comparison(field, operator, [text, ...others]) {
  if (!text) throw new FilterError(`Give a value after ${field.name}${operator}.`);
  if (operator in ORDERS) {
    if (!NUMBER.test(text) || others.length)
      throw new FilterError(`${operator} needs a number, such as ${field.name}${operator}1e-3.`);
    return (trial) =>
      typeof field.read(trial) === "number" && ORDERS[operator](tidy(field.read(trial)), tidy(Number(text)));
  }
  const equalities = [text, ...others].map((each) => equality(field, each));
  return (trial) => equalities.some((equals) => equals(field.read(trial))) !== (operator === "!=");
}

function search(text) {
  if (/^\d+$/.test(text)) return (trial) => trial.index === Number(text);
  if (/^[=<>!]/.test(text)) throw new FilterError(`Put a name before ${text}, as in score>100.`);
  const word = unquoted(text).toLowerCase();
  return (trial) => {
    const words = [
      trial.name,
      trial.phase,
      trial.reason,
      trial.task,
      role(trial),
      ...Object.values(trial.parameters),
    ];
    return (
      words.some((each) => typeof each === "string" && each.toLowerCase() === word) ||
      [trial.displayName, trial.cause && trial.message].some((each) => each?.toLowerCase().includes(word))
    );
  };
}

// Returns a test for a trial, or null if the filter is empty.
export function parseFilter(text, fields) {
  if (text.length > LONGEST) throw new FilterError(`A filter may have ${LONGEST} characters.`);
  const tests = [];
  for (let rest = text; (rest = rest.replace(/^[\s,]+/, ""));) {
    const [head = "", name, operator] = rest.match(COMPARISON) ?? [];
    const values = [valueAt(rest.slice(head.length))];
    rest = rest.slice(head.length + values[0].length);
    // As in algo=sac,ppo, unless a new term follows the comma.
    while (head && /^,[^\s,]/.test(rest) && !COMPARISON.test(rest.slice(1))) {
      values.push(valueAt(rest.slice(1)));
      rest = rest.slice(1 + values.at(-1).length);
    }
    tests.push(head ? comparison(fieldNamed(name, fields), operator, values) : search(values[0]));
  }
  return tests.length ? (trial) => tests.every((test) => test(trial)) : null;
}
