function showHeader(data) {
  Object.assign(document.getElementById("phase"), { textContent: data.phase, className: data.phase });
  const phases = Object.keys(PHASES).map((phase) => [phase, data.trials.filter((trial) => trial.phase === phase).length]);
  const counts = phases.filter(([, count]) => count).map(([phase, count]) => `${count.toLocaleString("en")} ${phase.toLowerCase()}`).join(", ");
  document.getElementById("setup").textContent = `${data.setup} · ${counted(data.trials.length, "trial")}${counts && ": "}${counts}`;
  const problems = data.conditions.filter((condition) => condition.type !== "Complete");
  document.getElementById("conditions").append(...problems.map((c) => element("p", { className: "trouble" }, `${c.type} (${c.reason}): ${c.message}`)));
  document.getElementById("written").textContent = `Written by rlsweep at ${data.written}.`;
}

function showWinner(section, data) {
  const { best, objective } = data;
  if (!best) return section.append(note(objective ? "No trial has a usable score." : "The Sweep has no objective."));
  if (!["Succeeded", "Failed"].includes(data.phase)) section.firstChild.textContent = "Best so far";
  const end = objective.scope.toLowerCase();
  const scope = end === "average" ? "mean of all reports" : objective.window > 1 ? `mean of the ${end} ${objective.window} reports` : `${end} report`;
  const seeds = `Mean of ${counted(best.seeds ?? 1, "seed")}` + (best.tasks ? ` on each of ${counted(best.tasks.length, "task")}` : "");
  const spread = best.failedSeeds ? `${seeds}, ${best.failedSeeds} of them ${best.stoppedSeeds ? "failed or stopped" : "failed"}. Each of those counts as the worst final score, so there is no confidence interval.`
    : best.interval ? `${seeds}; 95% interval ${shown(best.interval.low, 4)} to ${shown(best.interval.high, 4)}`
    : "This score comes from one seed, so it has no confidence interval. An interval needs repeats, or finished confirm trials.";
  section.append(
    note(`${objective.mode} of ${objective.metric}, ${scope}`),
    element("div", { className: "score" }, shown(best.value)),
    element("p", {}, spread),
  );
  if (best.tasks) section.append(plainTable(["Task", "Score", "Best trial"], best.tasks.map((task) => [task.name, shown(task.value) + (task.pruned ? " when pruned" : ""), task.trial])));
  else if (best.seeds > 1) drawSeeds(section, data);
  const tied = (best.tiedWith ?? []).map((name) => `${parametersText(data.trials.find((trial) => trial.name === name)?.parameters ?? {})} (${name})`);
  if (tied.length) section.append(element("p", { className: "trouble" }, `Not significantly better than ${tied.slice(0, 2).join(" or ")}${tied.length > 2 ? ` or ${tied.length - 2} more` : ""}.`));
  if (best.mixedCode) section.append(element("p", { className: "trouble" }, "It was ranked against trials that ran different code."));
  const { codeHash, gitCommit, gitDirty, imageDigest } = best.provenance ?? {};
  const ran = [codeHash && `code ${codeHash.slice(0, 19)}`, gitCommit && `commit ${gitCommit.slice(0, 12)}${gitDirty ? " with changes" : ""}`, imageDigest && `image ${imageDigest.slice(0, 19)}`];
  const names = data.parameters.filter((name) => Object.hasOwn(best.parameters, name));
  section.append(
    plainTable(null, names.map((name) => [name, shown(best.parameters[name], 6)])),
    note(`${best.trial}, step ${best.step}`),
    note(best.checkpoint ?? "No checkpoint was kept."),
    note(ran.filter(Boolean).join(", ")),
  );
}

function showSchedule(section, data) {
  if (!data.best?.schedule) return;
  section.hidden = false;
  const rows = data.best.schedule.map((entry) => [shown(entry.step), entry.trial, ...data.parameters.map((name) => shown(entry.parameters[name]))]);
  section.append(note("The parameters that trained the winner's weights."), plainTable(["From step", "Trial", ...data.parameters], rows));
}

function showRankings(section, data) {
  section.hidden = !data.rankings.length;
  const rows = data.rankings.map((best) => [best.name, shown(best.value) + (best.failures ? ` (${best.failures})` : ""), shown(best.step), best.trial, parametersText(best.parameters)]);
  section.append(plainTable(["Ranking", "Score", "Step", "Trial", "Parameters"], rows));
}

function showCurves(section, data) {
  if (!data.trials.some((trial) => trial.curve.length)) return section.append(note("No trial has reported the objective."));
  drawCurves(section, data);
  if (data.leaders.some((group) => group.trials.length > 1)) section.append(note("For a configuration with several seeds, the line is their mean, and the band runs from the lowest seed to the highest."));
}

function showImportance(section, { importance }) {
  if (!importance) return section.append(note("This plot needs at least 8 finished trials with different parameters and different scores."));
  drawImportance(section, importance);
  const trust = importance.explained < 0.3 ? "That is too little to rely on these bars" : "Each bar shows one parameter's share of what it explains";
  section.append(note(`A random forest explains ${Math.round(importance.explained * 100)}% of the variation in the ranks of held-out trials. ${trust}.`));
}

function showTimeline(section, data) {
  const started = data.trials.filter((trial) => trial.start).sort((a, b) => a.start - b.start);
  if (!started.length) return section.append(note("No trial has started."));
  const hours = (weight) => shown(started.reduce((sum, trial) => sum + (weight(trial) * trial.seconds) / 3600, 0), 3);
  const wall = started.reduce((latest, trial) => Math.max(latest, trial.end), 0) - started[0].start;
  section.append(element("p", {}, `${hours((trial) => trial.gpus)} GPU-hours and ${hours(() => 1)} trial-hours used, in ${duration(wall)}.`));
  if (started.some((trial) => trial.gpus)) drawTimeline(section, started, "GPU-hours", (trial) => trial.gpus);
  else drawTimeline(section, started, "trial-hours", () => 1);
}

function showFailures(section, { failures }) {
  if (!failures.length) section.append(note("No trial failed."));
  for (const { reason, trials, examples } of failures) {
    const listed = trials.slice(0, 20).join(", ") + (trials.length > 20 ? ", …" : "");
    section.append(element("p", {}, element("b", { className: "Failed" }, reason), ` in ${counted(trials.length, "trial")}: ${listed}`));
    section.append(...examples.map(({ trial, message, log }, at) => element("details", { open: at === 0 },
      element("summary", {}, `${trial}: ${message}`), element("pre", {}, log.join("\n") || "The trial printed nothing."))));
  }
}

{
  const data = JSON.parse(document.getElementById("data").textContent);
  const section = (id) => document.getElementById(id);
  showHeader(data);
  const narrow = trialTable(section("trials"), data);
  const parts = {
    winner: showWinner, curves: showCurves, importance: showImportance, schedule: showSchedule,
    rankings: showRankings, timeline: showTimeline, failures: showFailures,
  };
  for (const [id, show] of Object.entries(parts)) show(section(id), data);
  // WebGL takes seconds to start where there is no GPU, so everything else is shown first.
  setTimeout(() => {
    if (data.axes.length) drawCoordinates(section("coordinates"), data, narrow);
    else section("coordinates").append(note("This plot needs scored trials with different parameters."));
    document.body.dataset.drawn = "";
  }, 50);
}
