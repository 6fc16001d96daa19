// A table that DataTables sorts and pages, with its order and its page in the URL.
import DataTable from "datatables";
import { breakable, element, keepingFocus } from "core/dom";
import { keyOf } from "core/format";
import { change, state } from "core/state";

const collator = new Intl.Collator("en", { numeric: true });

// Cells with no value come last in either direction.
for (const [direction, sign] of [
  ["asc", 1],
  ["desc", -1],
]) {
  DataTable.ext.type.order[`value-${direction}`] = ([a], [b]) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    if (typeof a === "number" && typeof b === "number") return sign * (a - b);
    return sign * collator.compare(keyOf(a), keyOf(b));
  };
}

// A column has an `id`, a `title`, `cell(row)`, and to be sortable `value(row)`.
export function dataTable(key, { noun, pageLength, rowClass = () => "" }) {
  const node = element("div");
  let table = null,
    columns = [],
    quiet = false;

  function create() {
    table?.destroy(true);
    const heads = columns.map((column) =>
      element(
        "th",
        { scope: "col", style: `min-width: ${Math.min(column.title.length / 2, 13) + 2}ch` },
        breakable(column.title),
      ),
    );
    node.replaceChildren(element("table", {}, element("thead", {}, element("tr", {}, heads))));
    table = new DataTable(node.firstChild, {
      autoWidth: false,
      searching: false,
      orderMulti: false,
      orderClasses: false,
      orderDescReverse: false,
      pageLength,
      order: [],
      layout: {
        topStart: null,
        topEnd: null,
        bottomStart: "info",
        bottomEnd: { paging: { firstLast: false, buttons: 5 } },
      },
      language: {
        info: `_START_ to _END_ of _TOTAL_ ${noun}`,
        infoEmpty: "",
        emptyTable: `No ${noun} match the selection.`,
      },
      createdRow: (row, data) => {
        row.className = rowClass(data);
      },
      columns: columns.map(({ value, className }, at) => ({
        data: null,
        type: "value",
        orderable: Boolean(value),
        orderSequence: ["asc", "desc"],
        className,
        // DataTables would read a string as HTML, so it gets a node.
        render: (_, purpose, row) =>
          purpose === "display" ? element("span", {}, columns[at].cell(row)) : [columns[at].value?.(row)],
      })),
    });
    table.on("draw", () => quiet || keepChoice());
  }

  function keepChoice() {
    const [at, direction] = table.order()[0];
    const chosen = { [`${key}Sort`]: `${direction}.${columns[at].id}`, [`${key}Page`]: table.page() || null };
    // Later, since DataTables may still be drawing.
    queueMicrotask(() => change(chosen));
  }

  // DataTables draws a moment after a click on a heading, and an update in between would put the old order back.
  for (const name of ["click", "keypress"]) {
    node.addEventListener(name, ({ target }) => target.closest(".dt-orderable-asc") && keepChoice());
  }

  function update(newColumns, rows, defaultSort) {
    const same =
      table && String(newColumns.map((each) => each.id)) === String(columns.map((each) => each.id));
    columns = newColumns;
    quiet = true;
    if (!same) create();
    const order = [state().get(`${key}Sort`) ?? "", defaultSort]
      .map((sort) => {
        const [, direction, id] = sort.match(/^(asc|desc)\.(.*)$/s) ?? [];
        return [columns.findIndex((column) => column.id === id), direction];
      })
      .find(([at]) => at >= 0);
    const page = Math.min(
      Math.max(parseInt(state().get(`${key}Page`)) || 0, 0),
      Math.max(Math.ceil(rows.length / pageLength) - 1, 0),
    );
    keepingFocus(node, () => table.clear().rows.add(rows).order([order]).page(page).draw(false));
    node.classList.toggle("one-page", rows.length <= pageLength);
    quiet = false;
  }

  return { node, update };
}
