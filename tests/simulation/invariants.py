"""What must hold at every write of a simulated sweep, and at its end.

The expected values come from `plots.train` and the stored objects. Only the replay uses the planner.
"""

import collections
import contextlib
import statistics

import pytest

from rlsweep.api.loading import parse_sweep
from rlsweep.api.trial import Trial
from rlsweep.cluster.kube.resources import ATTEMPT_LABEL
from rlsweep.cluster.workloads.queued_job import TEMPLATE_ANNOTATION
from rlsweep.planning.best import best_results
from rlsweep.planning.history import History
from simulation.plots import train
from simulation.pruning_rule import check_verdict, judged_rungs

_ENDED = ("Succeeded", "Pruned", "Failed")
_TRIAL_LABEL = "rlsweep.dev/trial"


class Auditor:
    def __init__(self, plot, server, meddling):
        self.plot, self.server, self.meddling = plot, server, meddling
        # The first broken invariant. Raising it at once would only make the operator try again.
        self.violation = None
        # What has happened, so that a test can tell whether the simulation reaches what it is meant to.
        self.seen = collections.Counter()
        self._trials = {}
        self._ended_generation = None
        # By trial and attempt, the pod that ran it.
        self._runs = {}
        self._used_jobs = set()
        # By pod, its trial.
        self._running = {}
        server.auditors.append(self._on_change)
        server.shared_attempt = self._shared_attempt

    @property
    def trials(self):
        return list(self._trials.values())

    def on_program_start(self, env):
        self._audit(self._check_checkpoint, env)

    def on_suggestion_request(self, request):
        self._audit(self._check_observations, request.observations)

    def check_end(self):
        if self.violation:
            raise self.violation
        status = self.server.objects["sweeps"]["test"].get("status", {})
        states = [(t["status"].get("phase"), t["status"].get("message")) for t in self.trials]
        assert status.get("phase") in _ENDED, f"the sweep did not end: {status}, {states}"
        for trial in self.trials:
            self._check_outcome(trial)
        self._check_counts(status)
        self._check_best(status)
        self._check_replay(status)
        left = [name for name, job in self.server.objects["jobs"].items() if "status" not in job]
        assert not (left or self._running), f"the sweep left {left or self._running} behind"

    def _audit(self, check, *arguments):
        try:
            check(*arguments)
        except Exception as error:
            self.violation = self.violation or error

    def _on_change(self, plural, body, deleted):
        if plural == "trials":
            name, trial = body["metadata"]["name"], {"status": {}} | body
            if name in self._trials:
                self._audit(self._check_update, self._trials[name]["status"], trial)
            else:
                self._audit(self._check_new_trial, trial["spec"])
            self._trials[name] = trial
            self._audit(self._check_slots)
        elif plural == "sweeps":
            self._audit(self._check_sweep, body)
        elif plural == "pods" and "trialsPerPod" not in self.plot.spec:
            self._audit(self._check_pod, body)
        elif plural == "jobs" and deleted:
            self._audit(self._check_job_deletion, body)

    def _check_sweep(self, sweep):
        status, generation = sweep.get("status", {}), sweep["metadata"]["generation"]
        running = status.get("trials", {}).get("running", 0)
        assert running <= self.plot.spec["parallelism"], "too many trials are counted as running"
        if status.get("phase") in _ENDED:
            self._ended_generation = status["observedGeneration"]
        else:
            assert generation != self._ended_generation, "a sweep that had ended went on with no edit"

    # Trials

    def _check_new_trial(self, spec):
        earlier = [trial["spec"] for trial in self.trials]
        assert spec["index"] == len(earlier), "an index was skipped or used twice"
        assert all(spec["seed"] != other["seed"] for other in earlier), "two trials share a seed"
        if spec.get("confirmation"):
            self.seen["confirmation"] += 1
            assert all(_has_ended(t) for t in self._searched()), "a confirmation began during the search"
            assert spec["parameters"] in self._finalists(), "a confirmation is not of a finalist"
        elif spec.get("parent"):
            self.seen["clone"] += 1
            self._check_clone(spec["parent"])
        else:
            same = sum(other["parameters"] == spec["parameters"] for other in earlier)
            assert same < self.plot.spec["repeats"], "a configuration was suggested twice"

    def _check_slots(self):
        opened = sum("attempt" in trial["status"] for trial in self.trials)
        most = self.plot.spec["parallelism"]
        if "trialsPerPod" in self.plot.spec and self.plot.step_seconds < 1:
            # Short trials are sent to their pods in advance.
            self.seen["sent ahead"] += opened > most
            most *= 3
        assert opened <= most, "a slot was taken before it was stored as free"

    def _check_update(self, old, trial):
        new, name = trial["status"], trial["metadata"]["name"]
        assert old.get("phase") not in _ENDED or new == old, f"{name} was changed after it had ended"
        for count in ("attempts", "failures"):
            assert new.get(count, 0) >= old.get(count, 0), f"the {count} of {name} went down"
        self._check_reports(trial)
        judged, now_judged = judged_rungs(old), judged_rungs(new)
        # A restart drops the rungs after its checkpoint.
        dropped = [(rung["level"], rung["place"]) for rung in new.get("droppedRungs", [])]
        judged = [rung for rung in judged if (rung["level"], rung["place"]) not in dropped]
        assert now_judged[: len(judged)] == judged, f"a judged rung of {name} was changed"
        for rung in now_judged[len(judged) :]:
            self._check_rung(trial, rung)
        if verdict := old.get("verdict"):
            self._check_verdict_stands(verdict, old, new)
        before, pause = old.get("pause"), new.get("pause")
        if before and pause["round"] <= before["round"]:
            assert pause in (before, before | {"over": True}), f"the pause of {name} was changed"
        elif pause:
            self._check_pause(trial, pause)

    def _check_reports(self, trial):
        status, reports = trial["status"], self._reports(trial)
        curve = {point["step"]: point["value"] for point in status.get("curve", [])}
        assert curve == reports, "a report was lost, doubled or trained from the wrong checkpoint"
        if reports:
            assert _is_close(status["value"], self._score(trial)), "a score disagrees with the reports"
        for saved in (status.get(part, {}).get("checkpoint") for part in ("progress", "resume")):
            assert not saved or saved["path"] == f"c-{saved['step']}", f"{saved} is of another step"
        assert not status.get("warnings"), f"a trial has a warning: {status['warnings']}"

    def _check_verdict_stands(self, verdict, old, new):
        # Only the pruner may overrule a verdict, and only by a rung that it had not judged yet.
        if len(judged_rungs(old)) < len(old.get("rungs", [])) and _is_pruned(new):
            return
        assert new.get("step") == old.get("step"), "a trial went on after its verdict"
        if verdict["phase"] == "Pending" and "verdict" not in new:
            assert new.get("pause", {}).get("checkpoint") == old["resume"]["checkpoint"], "a pause was lost"
        else:
            outcome = new.get("verdict", new)
            assert outcome.get("reason") == verdict["reason"], f"the verdict {verdict} was changed"

    def _check_outcome(self, trial):
        plot, status, index = self.plot, trial["status"], trial["spec"]["index"]
        outcome = status["phase"], status["reason"], status.get("step") or 0
        if outcome[1] == "FellBehind":
            assert outcome[2] == status["rungs"][-1]["step"], "a pruned trial is not scored at its rung"
        elif outcome[1] == "Outperformed":
            assert outcome[2] == status["pause"]["checkpoint"]["step"], "a replaced trial went on"
        elif outcome[1] == "NothingLeft":
            assert trial["spec"]["parent"]["checkpoint"]["step"] == plot.steps, "a clone did not train"
        else:
            fateful = _first_step(trial) < plot.steps
            if index == plot.broken and fateful:
                expected = "Failed", "Error", plot.steps - 2
                assert status["failures"] == plot.spec["retries"] + 1, "a failed trial had retries left"
            elif index == plot.stopped and fateful:
                expected = "Succeeded", "StopCriterionMet", plot.steps - 1
            else:
                expected = "Succeeded", "Completed", plot.steps
            assert outcome == expected, f"trial {index} ended as {outcome}, not as {expected}"
        if index != plot.broken:
            assert status["failures"] <= (index == plot.flaky), "a disturbance used up a retry"
        if not (self.meddling or plot.queue):
            parent_round = trial["spec"].get("parent", {}).get("round", 0)
            resumed = status["pause"]["round"] - parent_round if "pause" in status else 0
            most = 1 + resumed + min(status["failures"], plot.spec["retries"])
            # A shared pod does not wait for an operator that is down, so an attempt may find it gone.
            shared = "trialsPerPod" in plot.spec
            runs = sum(name == trial["metadata"]["name"] for name, _ in self._runs)
            assert (runs if shared else status["attempts"]) <= most, (
                f"a crash or a fault cost trial {index} an attempt"
            )

    def _check_counts(self, status):
        spec, phases = self.plot.spec, collections.Counter(t["status"]["phase"] for t in self.trials)
        counts = {phase.lower(): phases[phase] for phase in ("Pending", "Running", *_ENDED)}
        assert status["trials"] == counts | {"total": len(self.trials)}, "the Sweep miscounts its trials"
        assert len(self._searched()) == spec["maxTrials"], "the search ran too many or too few trials"
        assert all(len(g) == spec["repeats"] for g in _groups(self._searched())), "a group lacks a seed"
        if "confirm" in spec:
            confirmed = [(g[0]["spec"]["parameters"], len(g)) for g in _groups(self._confirmations())]
            wanted = [(each, spec["confirm"]["seeds"]) for each in self._finalists()]
            assert confirmed == wanted, "the finalists were not each confirmed on all their seeds"
        replaced = sorted(t["spec"]["parent"]["replaces"] for t in self.trials if "parent" in t["spec"])
        weak = sorted(name for name, t in self._trials.items() if t["status"]["reason"] == "Outperformed")
        assert replaced == weak, "the population changed its size"

    def _reports(self, trial, until=None):
        """By step, what the trial must have reported up to that step, or else to its stored step."""
        spec, weights, reports = trial["spec"], self._inherited_weights(trial), {}
        for step in range(_first_step(trial), (until or trial["status"].get("step") or 0) + 1):
            weights = reports[step] = train(weights, spec["parameters"]["x"], spec["seed"], step)
        return reports

    def _inherited_weights(self, trial):
        if parent := trial["spec"].get("parent"):
            return self._reports(self._trials[parent["trial"]])[parent["checkpoint"]["step"]]
        return 0.0

    def _score(self, trial, until=None):
        return self.plot.score(list(self._reports(trial, until).values()))

    # TPE

    def _check_observations(self, observations):
        """The sampler must know at least all that is stored."""
        known = {each.parameters["x"]: each for each in observations}
        assert len(known) == len(observations), "the sampler was shown a configuration twice"
        for group in _groups(self._searched()):
            observation = known.get(group[0]["spec"]["parameters"]["x"])
            assert observation, "the sampler was not shown a configuration"
            if len(_in_phase(group, "Succeeded")) == self.plot.spec["repeats"]:
                value = self.plot.sign * statistics.fmean(map(self._score, group))
                assert _is_close(observation.value, value), "the sampler was shown a wrong score"
            elif len(group) == self.plot.spec["repeats"] and all(map(_has_ended, group)):
                assert observation.state == "Incomplete", "the sampler was not told of a prune or a failure"

    # Pruning

    def _check_rung(self, trial, rung):
        assert _is_close(rung["value"], self._score(trial, rung["step"])), "a rung has the wrong score"
        pruned = _is_pruned(trial["status"]) and rung == trial["status"]["rungs"][-1]
        self.seen["pruned"] += pruned
        running = [each for each in self.trials if not _has_ended(each)]
        check_verdict(self.plot, self._score, self.trials, running, trial, rung, pruned)

    # PBT

    def _check_pause(self, trial, pause):
        step = pause["checkpoint"]["step"]
        assert step == pause["round"] * self.plot.spec["search"]["pbt"]["interval"], (
            "a round was cut or missed"
        )
        window = list(self._reports(trial).values())[-self.plot.spec["objective"]["window"] :]
        assert _is_close(pause["value"], statistics.fmean(window)), "a pause has the wrong score"

    def _check_clone(self, parent):
        strong, weak = (self._trials[parent[role]]["status"] for role in ("trial", "replaces"))
        assert weak["reason"] == "Outperformed", "a clone was stored before the end of the trial it replaces"
        assert strong["pause"]["round"] == weak["pause"]["round"] == parent["round"], "rounds were mixed up"
        assert parent["checkpoint"] == strong["pause"]["checkpoint"], "a clone has the wrong checkpoint"
        sign = self.plot.sign
        assert sign * strong["pause"]["value"] > sign * weak["pause"]["value"], "the weaker trial was cloned"

    # Groups and the winner

    def _searched(self):
        return [t for t in self.trials if not (t["spec"].get("confirmation") or t["spec"].get("parent"))]

    def _confirmations(self):
        return [trial for trial in self.trials if trial["spec"].get("confirmation")]

    def _ranked(self, groups):
        """The groups that have a score, best first. A failed seed weighs more than any score."""

        def rank(group):
            parameters = group[0]["spec"]["parameters"]
            failed_in_search = [t for t in _in_phase(self._searched(), "Failed") if t not in group]
            return (
                len(_in_phase(group, "Failed")),
                sum(t["spec"]["parameters"] == parameters for t in failed_in_search),
                -self.plot.sign * statistics.fmean(map(self._score, _in_phase(group, "Succeeded"))),
            )

        return sorted((group for group in groups if _in_phase(group, "Succeeded")), key=rank)

    def _finalists(self):
        best = self._ranked(_groups(self._searched()))[: self.plot.spec["confirm"]["top"]]
        return [group[0]["spec"]["parameters"] for group in best]

    def _check_best(self, status):
        rivals, best = self._confirmations() or self.trials, status.get("best")
        if not _in_phase(rivals, "Succeeded"):
            assert (status["phase"], best) == ("Failed", None), "a sweep has a winner that did not succeed"
            return
        assert status["phase"] == "Succeeded", f"the sweep failed: {status}"
        groups = [[trial] for trial in rivals] if self.plot.algorithm == "PBT" else _groups(rivals)
        group, sign = self._ranked(groups)[0], self.plot.sign
        scores = {t["metadata"]["name"]: sign * self._score(t) for t in _in_phase(group, "Succeeded")}
        assert best["trial"] == max(scores, key=scores.get), "the winner disagrees with the reports"
        assert best["parameters"] == group[0]["spec"]["parameters"], "the winner has the wrong parameters"
        worst = min(sign * self._score(trial) for trial in _in_phase(self.trials, "Succeeded"))
        mean = statistics.fmean([*scores.values(), *[worst] * len(_in_phase(group, "Failed"))])
        assert _is_close(best["value"], sign * mean), "the winner's score disagrees with the reports"

    def _check_replay(self, status):
        """The operator keeps only a part of each Trial in memory, which must not change the result."""
        spec = parse_sweep(self.plot.manifest).spec
        best, _ = best_results(spec, History(spec.scoring, map(Trial.model_validate, self.trials)), [])
        assert status.get("best") == (best and best.to_dict()), "the stored Trials give another result"

    # Pods and Jobs

    def _check_pod(self, pod):
        name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
        if pod["status"]["phase"] != "Running":
            self._running.pop(name, None)
        elif name not in self._running:
            trial, number = labels[_TRIAL_LABEL], int(labels[ATTEMPT_LABEL])
            assert trial not in self._running.values(), f"{trial} runs twice at once"
            assert len(self._running) < self.plot.spec["parallelism"], "too many trials run at once"
            stored = self._trials[trial]["status"].get("attempt", {})
            assert stored.get("number") == number, f"attempt {number} of {trial} started, but is not stored"
            # A pod that came and went while the operator was down has left nothing to tell it by.
            earlier = self._runs.get((trial, number))
            assert earlier not in self.server.objects["pods"], f"attempt {number} of {trial} ran twice"
            assert stored.get("pod", name) == name, f"attempt {number} of {trial} already had a pod"
            job = pod["metadata"]["ownerReferences"][0]["uid"]
            self.seen["reused Job"] += job in self._used_jobs
            self._used_jobs.add(job)
            self._running[name], self._runs[trial, number] = trial, name

    @contextlib.contextmanager
    def _shared_attempt(self, pod, tag, env):
        self._audit(self._check_shared_start, pod, tag, env["RLSWEEP_TRIAL_NAME"])
        yield
        self._running.pop((pod, tag), None)

    def _check_shared_start(self, pod, tag, trial):
        number, stored = int(tag.split(".")[1]), self._trials[trial]["status"].get("attempt", {})
        assert (trial, number) not in self._runs, f"attempt {number} of {trial} ran twice"
        assert trial not in self._running.values(), f"{trial} runs twice at once"
        assert len(self._running) < self.plot.spec["parallelism"], "too many trials run at once"
        assert (stored.get("number"), stored.get("pod")) == (number, pod), f"{tag} started, but is not stored"
        self.seen["neighbour"] += any(other == pod for other, _ in self._running)
        self.seen["warm pod"] += pod in self._runs.values()
        self._running[pod, tag], self._runs[trial, number] = trial, pod

    def _check_checkpoint(self, env):
        trial = self._trials[env["RLSWEEP_TRIAL_NAME"]]
        parent, own = trial["spec"].get("parent"), trial["status"].get("resume", {}).get("checkpoint")
        expected = []
        if own:
            expected = [trial["metadata"]["name"], own["path"]]
        elif parent:
            expected = [parent["trial"], parent["checkpoint"]["path"]]
        given = env["RLSWEEP_CHECKPOINT"].split("/")[-2:] if "RLSWEEP_CHECKPOINT" in env else []
        assert given == expected, f"an attempt started from {given}, not from {expected}"

    def _check_job_deletion(self, job):
        """A Job that a queue has suspended must be kept for as long as its trial waits to resume."""
        if (
            self.meddling
            or "status" in job
            or TEMPLATE_ANNOTATION not in job["metadata"].get("annotations", {})
        ):
            return
        trial = self._trials[job["metadata"]["labels"][_TRIAL_LABEL]]
        status = trial["status"]
        between_rounds = "pause" in status and status["pause"]["checkpoint"]["step"] == status["step"]
        assert _has_ended(trial) or "verdict" in status or between_rounds, "a Job lost its place in the queue"


def _is_close(value, expected):
    return value == expected or value == pytest.approx(expected, abs=1e-9)


def _first_step(trial):
    return 1 + (trial["spec"]["parent"]["checkpoint"]["step"] if "parent" in trial["spec"] else 0)


def _has_ended(trial):
    return trial["status"].get("phase") in _ENDED


def _in_phase(trials, phase):
    return [trial for trial in trials if trial["status"].get("phase") == phase]


def _is_pruned(status):
    return status.get("verdict", status).get("reason") == "FellBehind"


def _groups(trials):
    groups = collections.defaultdict(list)
    for trial in trials:
        groups[trial["spec"]["parameters"]["x"]].append(trial)
    return list(groups.values())
