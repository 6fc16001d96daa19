const PAGE = 50;

// Returns a function that limits the table to a Set of trial indexes, or shows all trials if given null.
function trialTable(section, data) {
  const optional = [["Name", (t) => t.displayName], ["Task", (t) => t.task], ["Role", (t) => t.role]].filter(([, read]) => data.trials.some(read));
  const columns = [
    { title: "Trial", read: (t) => t.index },
    { title: "Phase", read: (t) => t.phase, className: (t) => t.phase },
    { title: "Score", read: (t) => t.value ?? undefined },
    { title: "Step", read: (t) => t.step ?? undefined },
    ...data.parameters.map((name) => ({ title: name, read: (t) => (Object.hasOwn(t.parameters, name) ? t.parameters[name] : undefined) })),
    ...optional.map(([title, read]) => ({ title, read: (t) => read(t) ?? undefined })),
    { title: "Seed", read: (t) => t.seed },
    { title: "Time", read: (t) => t.seconds, show: duration },
    { title: "Reason", read: (t) => t.reason ?? undefined },
  ];
  const cell = (column, trial) => (column.show ?? shown)(column.read(trial));
  const words = new Map(data.trials.map((t) => [t, [t.name, parametersText(t.parameters), ...columns.map((c) => cell(c, t))].join(" ").toLowerCase()]));
  const view = { column: columns[data.objective ? 2 : 0], descending: data.objective?.mode === "Max", page: 0, only: null };

  const filter = element("input", { type: "search", placeholder: "Filter, e.g. pruned or lr=0.01", ariaLabel: "Filter", oninput: () => show({ page: 0 }) });
  const back = element("button", { onclick: () => show({ page: view.page - 1 }) }, "Previous");
  const next = element("button", { onclick: () => show({ page: view.page + 1 }) }, "Next");
  const count = element("span", { className: "note" }), body = element("tbody");
  const heads = columns.map((column) => element("th", { title: column.title }, element("button", {
    onclick: () => show({ column, descending: view.column === column && !view.descending, page: 0 }),
  }, column.title)));
  section.append(
    element("div", { className: "controls" }, filter, back, next, count),
    element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body)),
  );

  // Trials with no value come last in either direction.
  function compare(one, other) {
    const [a, b] = [view.column.read(one), view.column.read(other)];
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    const order = typeof a === "number" && typeof b === "number" ? a - b : shown(a).localeCompare(shown(b), "en", { numeric: true });
    return view.descending ? -order : order;
  }

  function show(change) {
    Object.assign(view, change);
    const wanted = filter.value.toLowerCase().split(/\s+/);
    const found = data.trials.filter((t) => (!view.only || view.only.has(t.index)) && wanted.every((word) => words.get(t).includes(word))).sort(compare);
    const first = view.page * PAGE, rows = found.slice(first, first + PAGE);
    body.replaceChildren(...rows.map((trial) => element("tr", { className: trial.name === data.best?.trial ? "best" : "" },
      ...columns.map((column, at) => element("td", { className: column.className?.(trial) ?? "", title: at ? shown(column.read(trial), 17) : trial.name }, cell(column, trial))))));
    heads.forEach((head, at) => { head.ariaSort = columns[at] !== view.column ? "none" : view.descending ? "descending" : "ascending"; });
    count.textContent = `${rows.length ? first + 1 : 0} to ${first + rows.length} of ${counted(found.length, "trial")}`;
    back.disabled = view.page === 0;
    next.disabled = first + PAGE >= found.length;
  }

  show({});
  return (only) => show({ only, page: 0 });
}
