// What a trial's page shows only in the live UI: its log, its files and its last metrics.
import { remote, sleep } from "core/board";
import { button, element, empty, fill, labelled, note, pairs, trouble } from "core/dom";
import { figure, sentence } from "core/format";
import { change, state } from "core/state";
import { call, urlOf } from "live/api";

// As many as the server keeps.
const MOST_LINES = 2000;

function logView(query) {
  const log = element("pre", { className: "log", tabIndex: 0, "aria-label": "The trial's log" }),
    below = element("div");
  const raw = element("input", { type: "checkbox", onchange: () => change({ raw: raw.checked ? 1 : null }) });
  let trial = null,
    following = false;

  function append({ reset, lines }) {
    const atEnd = reset || log.scrollHeight - log.scrollTop - log.clientHeight < 30;
    if (reset) log.replaceChildren();
    log.append(...lines.map((line) => `${line}\n`));
    while (log.childNodes.length > MOST_LINES) log.firstChild.remove();
    log.hidden = !log.firstChild;
    if (atEnd && lines.length) log.scrollTop = log.scrollHeight;
  }

  function remark({ count, logs, pending }) {
    if (count > MOST_LINES)
      return note(
        `These are the last ${MOST_LINES.toLocaleString("en")} lines. For all of them, run rlsweep logs.`,
      );
    const ran = trial.attempts.filter((attempt) => attempt.start).length;
    if (count)
      return (
        logs < ran &&
        note(`This is the output of ${logs} of its ${ran} attempts. A cluster keeps only the last.`)
      );
    return empty(
      pending
        ? "Reading the log…"
        : !trial.start
          ? "The trial has not started. Its log appears here once it does."
          : trial.phase === "Running"
            ? "The trial has printed nothing yet."
            : "There is no log. The trial printed nothing, or its log has been deleted.",
    );
  }

  async function follow() {
    for (let since = ""; log.isConnected; await sleep(document.hidden ? 5000 : 600)) {
      try {
        const answer = await call("log", { ...query, since, raw: raw.checked ? 1 : "" });
        since = answer.version;
        append(answer);
        fill(below, answer.error ? trouble(sentence(answer.error)) : remark(answer));
      } catch (error) {
        fill(below, trouble(sentence(error.message)));
      }
    }
  }

  function update(context) {
    trial = context.trial;
    raw.checked = state().has("raw");
    if (!following) follow();
    following = true;
  }

  log.hidden = true;
  return {
    id: "log",
    title: "Log",
    controls: element("div", { className: "controls" }, labelled(raw, "Reports as printed")),
    body: [log, below],
    update,
  };
}

function detailViews(query) {
  const files = element("div"),
    status = element("div", { role: "status" }),
    metrics = element("div", { className: "columns" });
  const read = remote(files);
  let busy = false;

  async function download(path) {
    if (busy) return;
    const asked = { ...query, path, id: crypto.randomUUID() };
    busy = true;
    try {
      for (let answer = { pending: true, notes: [] }; answer.pending;) {
        fill(status, note("Fetching it… ", answer.notes.length > 0 && sentence(answer.notes.at(-1))));
        answer = await call("checkpoint", asked, {});
        if (answer.error) throw new Error(answer.error);
      }
      element("a", { href: urlOf("checkpoint", asked), download: "" }).click();
      fill(status, note("Your browser is saving it as a tar file."));
    } catch (error) {
      fill(status, trouble(sentence(error.message)));
    }
    busy = false;
  }

  function update({ trial }, redraw) {
    const answer = read("", trial, () => call("trial", query), redraw);
    if (!answer?.checkpoints)
      return fill(files, answer?.error ? trouble(sentence(answer.error)) : empty("Loading…"));
    const rows = answer.checkpoints.map(([path, text]) =>
      element(
        "p",
        { className: "file" },
        button("Download", () => download(path), {
          "aria-label": `Download ${path}`,
          "data-key": text.slice(0, 14),
        }),
        element("span", {}, `${text}: `, element("code", {}, path)),
      ),
    );
    fill(
      files,
      rows.length
        ? rows
        : empty(
            "The trial has no checkpoint. It needs spec.storage on a cluster, and a program that reports its checkpoints.",
          ),
    );
    const last = Object.entries(answer.metrics).map(([name, value]) => [name, figure(value)]);
    fill(metrics, last.length ? pairs(last) : empty("The trial has reported no metric."));
  }

  return [
    { id: "checkpoints", title: "Checkpoints", width: 2, body: [files, status], update },
    { id: "metrics", title: "Last metrics", body: metrics, update: () => {} },
  ];
}

export function liveTrialViews(sweep, trial) {
  const [checkpoints, metrics] = detailViews({ sweep, trial });
  return [checkpoints, logView({ sweep, trial }), metrics];
}
