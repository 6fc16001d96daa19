"""The supervisor of a pod that trials share, with commands as its trials."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from package_index import package_index
from programs.test_capture import oldest_python
from rlsweep.metrics.reports import parse_note, parse_report
from rlsweep.runtime import prepare
from rlsweep.runtime.setup import Setup
from rlsweep.runtime.standalone import pod_protocol
from supervised_pod import MIB, command_pod

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a pod runs Linux")

STORED = Path(__file__).parent / "stored"
WAITS = ("sh", "-c", "echo ready; exec sleep 300")


def python(code):
    return sys.executable, "-c", code


def is_alive(pid):
    return Path(f"/proc/{int(pid)}").exists()


def test_the_stored_list_gives_the_stored_log_in_python_3_9(tmp_path):
    def steady(log):
        """The lines of each attempt, without the values that differ from run to run."""
        lines = {}
        for tag, kind, rest in map(pod_protocol.split_line, log):
            if isinstance(kind, str):
                times = {"time", "started", "podSeconds"}
                rest = {name: name in times or value for name, value in json.loads(rest).items()}
            if (kind, rest) not in lines.setdefault(tag, []):
                lines[tag].append((kind, rest))
        return lines

    # The stored trials' folders are relative. As a volume would be, theirs is there before the pod starts.
    (tmp_path / "cwd/sweep").mkdir(parents=True)
    with command_pod(tmp_path, python=oldest_python()) as pod:
        pod.write((STORED / "pod-list-1.json").read_text())
        assert pod.end() == 0
    assert steady(pod.log) == steady((STORED / "pod-log-1.txt").read_bytes().splitlines(keepends=True))


def test_attempts_take_turns_run_once_and_share_the_time_of_the_pod(tmp_path):
    began = time.time()
    with command_pod(tmp_path) as pod:
        for text in ("", "{not json"):
            pod.write(text)
        pod.wait(lambda: pod.untagged)
        tags = [f"{number}.1.a" for number in range(6)]
        entries = [pod.command(tag, "sh", "-c", f"echo {tag} >> ../ran; sleep 0.2") for tag in tags]
        pod.add({"tag": "9.1.a"}, *entries)
        exits = [pod.exit_of(tag) for tag in tags]
        took = time.time() - began
        pod.write('{"attempts": []}')
        time.sleep(0.1)
        repeats = len(pod.exits[tags[0]])
        pod.add(pod.command("9.1.a", "true"))
        pod.wait(lambda: len(pod.exits[tags[0]]) > repeats and "9.1.a" in pod.exits, seconds=4)
        pod.add(close=True)
        assert pod.end() == 0
    assert sorted((tmp_path / "ran").read_text().split()) == tags
    assert all(repeat == events[0] for events in pod.exits.values() for repeat in events)
    assert (
        max(sum(other["started"] <= each["started"] < other["time"] for other in exits) for each in exits)
        == 2
    )
    assert 0.6 < sum(each["podSeconds"] for each in exits) < took


DESCRIBE = """
import json, os, signal, sys
seen = dict(os.environ, cwd=os.getcwd(), arguments=sys.argv[1:], stdin=sys.stdin.read(), files=os.listdir())
seen |= dict(leads=os.getsid(0) == os.getpid(), descriptors=len(os.listdir("/proc/self/fd")))
seen |= dict(blocked=list(signal.pthread_sigmask(signal.SIG_BLOCK, [])))
seen |= dict(score=int(open("/proc/self/oom_score_adj").read()))
os.makedirs("locked/inner")
os.chmod("locked", 0o500)
open(os.environ["TMPDIR"] + "/left", "w").close()
print(json.dumps(seen))
"""


def test_each_attempt_has_its_own_folders_variables_and_share(tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "describe.py").write_text(DESCRIBE)
    env = {"NAME": "is-$(RLSWEEP_TRIAL_NAME)-$(RLSWEEP_NONE)", "KEPT": "pod", "MKL_NUM_THREADS": "7"}
    settings = {"code": str(code), "ownWorkDir": True, "cpus": 6, "gpus": 2, "env": env}
    with command_pod(tmp_path, "$(RLSWEEP_TRIAL_NAME)", **settings) as pod:
        command, own = (sys.executable, "describe.py", "$(RLSWEEP_TRIAL_NAME)"), {"KEPT": "attempt"}
        pod.add(pod.command("0.1.a", *command, env=own), pod.command("1.1.a", *command, scratch=True))
        first, second = (json.loads(pod.output(tag)[-1]) for tag in ("0.1.a", "1.1.a"))
        assert not list(pod.scratch.iterdir()) and os.listdir(tmp_path / "sweep") == ["trial-0"]
    assert (tmp_path / "sweep/trial-0/params.json").read_text() == "{}"
    assert first["arguments"] == ["$(RLSWEEP_TRIAL_NAME)", "trial-0"]
    assert (first["NAME"], first["KEPT"]) == ("is-trial-0-$(RLSWEEP_NONE)", "pod")
    assert (first["OMP_NUM_THREADS"], first["MKL_NUM_THREADS"]) == ("3", "7")
    for name in ("cwd", "TMPDIR", "CUDA_VISIBLE_DEVICES"):
        assert first[name] != second[name]
    for seen in (first, second):
        assert (seen["stdin"], seen["files"], seen["blocked"]) == ("", ["describe.py"], [])
        assert seen["leads"] and seen["descriptors"] == 4 and "RLSWEEP_POD" not in seen
        assert seen["score"] > min(int(Path("/proc/self/oom_score_adj").read_text()), 999)
        assert not os.path.exists(seen["TMPDIR"])


# It leaves a daemon behind, and prints the ids of that and of its own parent.
DAEMON = "setsid sh -c 'sleep 300 & echo $!'; echo $PPID; echo ready; "


def test_a_stop_or_a_crash_ends_all_of_one_attempt_and_nothing_else(tmp_path):
    with command_pod(tmp_path, slots=5, grace=1) as pod:
        scripts = {
            "0.1.a": "trap 'echo saved; exit 0' TERM; " + DAEMON + "sleep 300 & wait",
            "1.1.a": "trap '' TERM; " + DAEMON + "sleep 300",
            "2.1.a": DAEMON + "sleep 300",
            "3.1.a": DAEMON + "kill -SEGV 0",
        }
        pod.add(*(pod.command(tag, "sh", "-c", script) for tag, script in scripts.items()))
        pod.add(pod.command("4.1.a", *WAITS))
        for tag in pod.entries:
            pod.wait_for_line(tag, "ready")
        del pod.entries["1.1.a"]
        pod.add({"tag": "0.1.a", "stop": True}, pod.command("1.2.a", "true"))
        # As the kernel might, for lack of memory.
        os.kill(
            int(next(line for line in pod.log if line.startswith(b"2.1.a 2|")).split()[-1]), signal.SIGKILL
        )
        for tag in scripts:
            assert not is_alive(pod.output(tag)[0])
        ends = [(pod.exit_of(tag)["code"], pod.exit_of(tag).get("stopped")) for tag in scripts]
        assert ends == [(0, "asked"), (137, "asked"), (137, None), (139, None)]
        assert pod.output("0.1.a")[-1] == "saved"
        assert pod.exit_of("1.2.a")["started"] > pod.exit_of("1.1.a")["time"]
        assert "4.1.a" not in pod.exits and os.listdir(pod.scratch) == ["4.1.a"]

        pod.add({"tag": "5.1.a"})
        pod.process.terminate()
        assert pod.end() == 0
    assert (pod.exit_of("4.1.a")["code"], pod.exit_of("4.1.a")["stopped"]) == (143, "pod")
    assert pod.exit_of("5.1.a")["stopped"] == "pod" and "started" not in pod.exit_of("5.1.a")


def test_a_fault_in_one_entry_fails_only_that_attempt(tmp_path):
    (tmp_path / "file").touch()
    with command_pod(tmp_path) as pod:
        failures = {
            "SetupFailed": [
                {"tag": "0.1.a", "launch": {"env": []}},
                pod.command("1.1.a", "true", env={"A": "\0"}),
                pod.command("2.1.a", "true", env={"RLSWEEP_TRIAL_DIR": str(tmp_path / "file/trial")}),
            ],
            "CannotLaunch": [pod.command("3.1.a")],
        }
        pod.add(*(entry for entries in failures.values() for entry in entries), {"tag": "no tag"})
        pod.add(pod.command("5.1.a", "no-such-program"), pod.command("6.1.a", "true"), close=True)
        assert pod.end() == 0
    for reason, entries in failures.items():
        for ended in (pod.exit_of(entry["tag"]) for entry in entries):
            assert ended["failure"]["reason"] == reason and ended["code"]
    assert parse_note(pod.output("5.1.a")[-1]).failure.reason == "CannotLaunch"
    assert pod.exit_of("6.1.a")["code"] == 0


def test_an_idle_pod_ends_by_itself_and_another_version_is_refused(tmp_path):
    with command_pod(tmp_path, idleSeconds=0.2) as pod:
        assert pod.end() == 0 and not pod.log
    with command_pod(tmp_path, version=2) as pod:
        assert pod.end() == 1 and "version 2" in pod.untagged[0] and "trainer.image" in pod.untagged[0]


FLOOD = """
import json
for step in range(200):
    print("noise\\n" * 5_000 + "RLSWEEP " + json.dumps({"step": step, "metrics": {"score": 1}}))
print("ValueError: the cause", end="")
"""


def test_a_flood_loses_no_report_and_does_not_fill_the_log(tmp_path):
    with command_pod(tmp_path, slots=3) as pod:
        began = time.monotonic()
        pod.add(
            pod.command("0.1.a", "yes"),
            pod.command("1.1.a", *python(FLOOD)),
            pod.command("2.1.a", "seq", "-f", "score=%.0f", "1000000000", reports="KeyValue"),
        )
        lines = pod.output("1.1.a")
        cpu, took = pod.cpu_seconds(), time.monotonic() - began
        pod.add({"tag": "0.1.a", "stop": True}, {"tag": "2.1.a", "stop": True}, close=True)
        assert pod.end() == 0
    assert [report.step for report in filter(None, map(parse_report, lines))] == list(range(200))
    left_out = sum(int(line.split()[1]) for line in lines if "were left out" in line)
    assert left_out + lines.count("noise") == 200 * 5_000 and lines[-1] == "ValueError: the cause"
    scores = pod.output("2.1.a")[:-1]
    assert scores == [f"score={number + 1}" for number in range(len(scores))]
    assert [pod.exit_of(tag)["code"] for tag in ("0.1.a", "2.1.a")] == [143, 143]
    assert sum(map(len, pod.log)) < 3_000_000 + 300_000 * took and cpu < 0.5 + took / 4


CGROUPS = {
    1: ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.oom_control"),
    2: ("memory.max", "memory.current", "memory.events"),
}
# Its memory is in a daemon, and that of its neighbour is shared among four processes.
HOG = "import os, time\nif os.fork(): time.sleep(300)\nos.setsid()\nif os.fork(): os._exit(0)\n"
HOLD = "kept = b'x' * {} * 2**20\n{}\nprint('ready')\ntime.sleep(300)"


@pytest.mark.parametrize("version", CGROUPS)
def test_only_the_largest_attempt_is_killed_when_memory_runs_out(tmp_path, version):
    limit, usage, events = (tmp_path / "cgroup" / name for name in CGROUPS[version])
    limit.parent.mkdir(parents=True)
    limit.write_text(f"{400 * MIB}\n")
    events.write_text("oom_kill 3\n")
    cache = limit.with_name("memory.stat")
    cache.write_text(f"{'total_' * (version == 1)}inactive_file {50 * MIB}\n")
    usage.write_text(f"{400 * MIB}\n")
    with command_pod(tmp_path, slots=3) as pod:
        pod.add(
            pod.command("0.1.a", *python(HOG + HOLD.format(100, ""))),
            pod.command("1.1.a", *python("import os, time\n" + HOLD.format(50, "os.fork(), os.fork()"))),
            pod.command("2.1.a", "sh", "-c", "while [ ! -e ../go ]; do sleep 0.05; done; kill -9 $$"),
        )
        pod.wait_for_line("0.1.a", "ready")
        pod.wait_for_line("1.1.a", "ready")
        assert not pod.exits

        usage.write_text(f"{425 * MIB}\n")
        failure = pod.exit_of("0.1.a")["failure"]
        usage.write_text(f"{200 * MIB}\n")
        assert failure["reason"] == "OutOfMemory" and pod.exit_of("0.1.a")["code"] == 137
        assert all(text in failure["message"] for text in ("400 MiB", "shared", "lower trialsPerPod"))

        events.write_text("oom_kill 4\n")
        (tmp_path / "go").touch()
        assert pod.exit_of("2.1.a")["failure"]["reason"] == "OutOfMemory"
        pod.add(pod.command("3.1.a", "sh", "-c", "kill -9 $$"), {"tag": "1.1.a", "stop": True})
        assert "failure" not in pod.exit_of("3.1.a") and pod.exit_of("1.1.a")["code"] == 143


def test_a_pod_whose_memory_is_held_by_no_attempt_gives_its_attempts_back(tmp_path):
    (tmp_path / "cgroup").mkdir()
    (tmp_path / "cgroup/memory.max").write_text(f"{400 * MIB}\n")
    (tmp_path / "cgroup/memory.stat").write_text(f"shmem {390 * MIB}\n")
    with command_pod(tmp_path) as pod:
        pod.add(pod.command("0.1.a", *WAITS), pod.command("1.1.a", *WAITS))
        for tag in pod.entries:
            pod.wait_for_line(tag, "ready")
        (tmp_path / "cgroup/memory.current").write_text(f"{399 * MIB}\n")
        assert pod.end() == 1
    assert [(events[0]["stopped"], events[0].get("failure")) for events in pod.exits.values()] == [
        ("pod", None)
    ] * 2


def test_writing_into_the_shared_working_directory_is_warned_of_and_exits_outlast_the_log(tmp_path):
    with command_pod(tmp_path, exits=str(tmp_path / "exits")) as pod:
        warned = []
        for tag, script in {"0.1.a": "touch .cache", "1.1.a": "touch model.pt; exit 3"}.items():
            pod.add(pod.command(tag, "sh", "-c", script))
            warned.append(any("SharedWorkingDir" in line and "model.pt" in line for line in pod.output(tag)))
        pod.add(close=True)
        assert (pod.end(), warned) == (0, [False, True])
    assert (tmp_path / "exits").read_bytes() == b"".join(pod.log[-2:]) and b'"code":3' in pod.log[-1]


LOGS_AND_SAVES = """
import os, time
from tensorboardX import SummaryWriter
SummaryWriter("logs").add_scalar("score", int(os.environ["RLSWEEP_TRIAL_NAME"][-1]), 1)
open("model.pt", "w").write("weights")
"""


def test_neighbours_capture_their_own_loggers_and_checkpoints(tmp_path, monkeypatch):
    (sent := tmp_path / "sent").mkdir()
    (sent / "train.py").write_text(LOGS_AND_SAVES)
    (code := tmp_path / "code").mkdir()
    monkeypatch.chdir(code)
    prepare.prepare(Setup(owner="owner", params={}, code=str(sent), shared=True), tmp_path / "sweep/pod")
    program = {"reports": "TensorBoard", "in_trial_dir": True, "checkpoint_files": "*.pt"}
    with command_pod(tmp_path, code=str(code), ownWorkDir=True) as pod:
        pod.add(
            *(pod.command(f"{n}.1.a", oldest_python(), "train.py", **program) for n in (0, 1)), close=True
        )
        assert pod.end() == 0
    assert sorted(os.listdir(tmp_path / "sweep")) == ["trial-0", "trial-1"]
    for number in (0, 1):
        reports = list(filter(None, map(parse_report, pod.output(f"{number}.1.a"))))
        assert [report.metrics for report in reports if report.metrics] == [{"score": number}]
        assert (tmp_path / f"sweep/trial-{number}" / reports[-1].checkpoint).read_text() == "weights"


def test_neighbours_install_packages_once(tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "requirements.txt").write_text("maze")
    (tmp_path / "index").mkdir()
    with package_index(tmp_path / "index") as index:
        index.add("maze", "VALUE = 7")
        with command_pod(tmp_path, code=str(code), ownWorkDir=True, env=index.variables) as pod:
            command, pip = python("import maze; print(maze.VALUE)"), ["-r requirements.txt"]
            pod.add(*(pod.command(tag, *command, pip=pip) for tag in ("0.1.a", "1.1.a")))
            assert [pod.output(tag)[-1] for tag in pod.entries] == ["7", "7"]
        assert index.downloads("maze") == 1
