import json
import subprocess
import sys

import jsonschema
import pytest

from command_line import RLSWEEP
from in_process import cli, cli_json, refusal
from rlsweep.api import schema
from rlsweep.api.loading import is_sweep, load_documents
from rlsweep.client.definition import define, load
from rlsweep.client.lint import code_left_behind
from sweeps import ROOT, SCORE, grid, manifest


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "sweep.yaml"
    spec = {"parameters": grid(lr=[1, 2], net=["a", "b"]), "objective": SCORE, "config": {"a": {"b": 1}}}
    path.write_text(json.dumps(manifest(trainer={"command": ["true"], "args": "Flags"}, **spec), indent=1))
    return path


@pytest.mark.parametrize("trainer", ["rllib", "trainable", "command"])
def test_each_starter_is_valid_also_with_its_suggestions_taken(tmp_path, trainer):
    file = tmp_path / "sweep.yaml"
    cli("init", file, "--trainer", trainer, "--name", "123")
    checked = cli("validate", file)
    assert (checked.stdout.splitlines()[0], checked.stderr) == (
        "123 is valid: 32 trials by GP, 2 at a time",
        "",
    )
    assert "File exists" in refusal("init", file)
    file.write_text(file.read_text().replace("# pruning", "pruning"))
    assert cli_json("validate", file, "--quick")[0]["total"] == 32
    cli("init", other := tmp_path / "other.yaml")
    assert load(other).spec.search.seed != load(file).spec.search.seed
    jsonschema.validate(
        load_documents(file)[0].value, json.loads((tmp_path / ".rlsweep-schema.json").read_text())
    )


def test_validate_shows_the_trials_that_then_run(file, tmp_path):
    changes = ["--set", "search.algorithm=Random", "--set", "maxTrials=3", "--set", "objective=null"]
    shown = cli_json("validate", file, *changes)[0]["trials"]
    cli("run", file, "--dir", tmp_path, *changes)
    ran = [trial["spec"] for trial in cli_json("trials", "test", "--dir", tmp_path)]
    assert [(t["parameters"], t["seed"]) for t in shown] == [(t["parameters"], t["seed"]) for t in ran]
    assert len(ran) == 3


def test_validate_names_file_and_line(tmp_path):
    file = tmp_path / "s.yaml"
    text = "apiVersion: rlsweep.dev/v1alpha1\nkind: Sweep\nmetadata: {name: a}\n"
    text += "spec:\n  trainer: {command: [x]}\n"
    file.write_text(text + "  paralelism: 2\n")
    assert f"{file}:6: spec.paralelism: unknown field; did you mean parallelism?" in refusal("validate", file)
    file.write_text(text + "  config:\n    model:\n      clip: null\n")
    warning = cli("validate", file).stderr
    assert f"{file}:8: spec.config.model.clip: kubectl apply drops a null" in warning
    assert "{name: model.clip, values: [null]}" in warning


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("trialsPerPod=16", "raise parallelism to 16"),
        ("trainer.command=[x, '${params.nett}']", "becomes empty; did you mean ${params.net}?"),
        ("trialName=${trial.id}", "spec.trialName: ${trial.id} names nothing, and stays as it is"),
        ("trainer.command=[x, '--lr=${lr}']", "${lr} stays as it is; did you mean ${params.lr}?"),
        ("trialName=${param.lr}", "did you mean ${params.lr}?"),
        ("config.c=${params.lr}", "is not filled in within config"),
        ("pruning={algorithm: ASHA, time: t, grace: 5}", "trials stop at 5, so none is ever pruned"),
        ("pruning={algorithm: Median, reductionFactor: 2}", "the median rule does not use it"),
        ("search={algorithm: PBT, pbt: {interval: 9}}", "trials stop at 9, so none is ever cloned"),
        (
            "podTemplate.spec.containers=[{name: trainer, image: a}, {name: proxy, image: b}]",
            "spec.podTemplate.spec.containers[1]: if it outlives the trainer",
        ),
        ("podTemplate.spec.initContainers=[{name: proxy, image: b, restartPolicy: Always}]", ""),
        ("podTemplate.spec.resourceClaims=[{name: gpu}]", "resourceClaims[0]: the pod holds this claim"),
        (
            "podTemplate.spec={resourceClaims: [{name: gpu}], "
            "containers: [{name: trainer, resources: {claims: [{name: gpu}]}}]}",
            "",
        ),
        ("podTemplate.spec={resourceClaims: 1, containers: [1, {resources: 1}], initContainers: a}", ""),
        ("trainer.command=[x, '${HOME} ${params.a} ${params.a.b} ${params.lr.0} ${trial.dir}']", ""),
    ],
)
def test_what_is_seldom_meant_is_warned_of(file, change, words):
    warning = cli(
        "validate", file, "--set", "stop={t: 5, step: 9}", "--set", "maxTrials=4", "--set", change
    ).stderr
    assert words in warning and warning.count("\n") == bool(words)


def test_code_that_would_stay_behind_is_noticed(tmp_path):
    (tmp_path / "my_env.py").touch()

    def left(**trainer):
        return code_left_behind(define("a", trainer=trainer), tmp_path)

    assert left(rllib={"algorithm": "PPO", "env": "my_env:Env"}) == "my_env.py"
    assert left(command=["python", "./my_env.py"]) == "my_env.py"
    assert left(trainable="other:train") is None
    assert left(trainable="my_env:train", image="mine") is None


def test_set_reaches_any_field(file):
    changes = [
        "config.a.c=1e-4",
        "spec.parameters[0].values=[5]",
        "parameters.net.values=[x, '7']",
        "resources.limits.nvidia.com/gpu=1",
        "stop.eval.loss.atMost=0.5",
        r"config.x\.y=",
        "metadata.name=other",
    ]
    sweep = load(file, changes)
    assert sweep.spec.config == {"a": {"b": 1, "c": 0.0001}, "x.y": ""}
    assert [parameter.values for parameter in sweep.spec.parameters] == [[5], ["x", "7"]]
    assert (sweep.metadata.name, sweep.spec.resources.limits) == ("other", {"nvidia.com/gpu": 1})
    assert sweep.spec.stop["eval.loss"].at_most == 0.5


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("parallelism", "write PATH=VALUE"),
        ("parallelism=0", "with --set spec.parallelism"),
        ("parameters[5].values=[1]", "spec.parameters has no place 5"),
        ("config.a.b.c=1", "spec.config.a.b has no place c"),
        ("config.a=[1", "not valid YAML"),
        ("resources.limits.memory=${params.net}", "'a' is not a quantity"),
    ],
)
def test_a_bad_set_is_explained(file, change, words):
    assert words in refusal("validate", file, "--set", change)


def test_the_published_schema_is_current_and_judges_as_we_do():
    published = (ROOT / schema.PATH).read_text()
    assert published == cli("schema").stdout, "run make generate"
    jsonschema.Draft7Validator.check_schema(json.loads(published))
    valid = jsonschema.Draft7Validator(json.loads(published)).is_valid
    examples = [d.value for file in ROOT.glob("examples/*.yaml") for d in load_documents(file) if is_sweep(d)]
    assert examples and all(map(valid, examples))
    assert valid(manifest(stop={"loss": {"atMost": 1}}, parameters=grid(x=[None, {"a": 1}])))
    step = [{"name": "x", "float": {"min": 0, "max": 1, "step": 0}}]
    for bad in ({"paralelism": 2}, {"stop": {"loss": "1"}}, {"parameters": step}):
        assert not valid(manifest(**bad))


def test_starting_up_imports_nothing_heavy():
    code = "import sys, rlsweep; print(*sys.modules, '|'); import rlsweep.cli.main; print(*sys.modules)"
    package, command = (
        part.split() for part in subprocess.getoutput(f'{sys.executable} -c "{code}"').split("|")
    )
    assert [name for name in package if name.startswith("rlsweep")] == ["rlsweep"]
    assert not {"pydantic", "kubernetes", "rich", "yaml", "ray"} & set(command)


def test_completion_knows_commands_and_local_sweeps(file, tmp_path):
    cli("run", file, "--dir", tmp_path, "--set", "maxTrials=1", "--set", "objective=null")
    assert "_RLSWEEP_COMPLETE" in cli("completion", "zsh").stdout
    env = {"_RLSWEEP_COMPLETE": "bash_complete", "COMP_WORDS": "rlsweep su", "COMP_CWORD": "1"}
    words = subprocess.getoutput(" ".join([*(f"{k}='{v}'" for k, v in env.items()), RLSWEEP]))
    assert words.split() == ["plain,submit", "plain,suspend"]
    plugin = [sys.executable, "-c", "from rlsweep.cli.main import complete_for_kubectl as run; run()"]
    assert subprocess.check_output([*plugin, "best", "--dir", tmp_path, "t"], text=True) == "test\n:4\n"
