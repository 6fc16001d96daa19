import json
import math
import textwrap

import pytest
import yaml

from in_process import cli, cli_json, refusal
from rlsweep.api.loading import load_documents

KATIB = """\
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: tuning, namespace: team}
spec:
  objective:
    type: maximize
    objectiveMetricName: accuracy
    additionalMetricNames: [loss]
    metricStrategies: [{name: loss, value: min}]
  algorithm:
    algorithmName: tpe
    algorithmSettings: [{name: random_state, value: "7"}, {name: n_EI_candidates, value: "9"}]
  earlyStopping: {algorithmName: medianstop, algorithmSettings: [{name: start_step, value: "5"}]}
  maxTrialCount: 2
  maxFailedTrialCount: 2
  parameters:
    - {name: lr, parameterType: double, feasibleSpace: {min: "1e-4", max: "0.1", distribution: logUniform}}
    - {name: layers, parameterType: int, feasibleSpace: {min: "2", max: "6", step: "2"}}
    - {name: kind, parameterType: categorical, feasibleSpace: {list: ["16", "1e-4", "y", "True"]}}
  trialTemplate:
    primaryContainerName: main
    trialParameters:
      - {name: rate, reference: lr}
      - {name: depth, reference: layers}
      - {name: trial, reference: "${trialSpec.Name}"}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            nodeSelector: {pool: gpu}
            containers:
              - name: main
                image: mine:1
                command: [sh, -c]
                args: ["echo accuracy=$DEPTH loss=${trialParameters.rate} $(MODE) ${trialParameters.trial}"]
                env: [{name: DEPTH, value: "${trialParameters.depth}"}, {name: MODE, value: fast}]
                resources: {limits: {memory: 1Gi}}
"""
WANDB = """\
program: train.py
project: mine
method: grid
metric: {name: loss}
parameters:
  n: {min: 1, max: 2}
  epochs: {value: 3}
  optimizer:
    parameters:
      lr: {values: [1e-3]}
      name: {value: adam}
"""


@pytest.fixture
def convert(tmp_path):
    def converted(text):
        """The spec, as it reads back from the printed YAML, and the notes."""
        (tmp_path / "old.yaml").write_text(textwrap.dedent(text))
        result = cli("convert", tmp_path / "old.yaml")
        (tmp_path / "new.yaml").write_text(result.stdout)
        return load_documents(tmp_path / "new.yaml")[0].value["spec"], result.stderr

    return converted


def run_converted(folder, name):
    cli("run", folder / "new.yaml", "--dir", folder)
    return cli_json("trials", name, "--dir", folder)


def test_a_katib_experiment_keeps_its_meaning_and_runs(convert, tmp_path):
    spec, notes = convert(KATIB)
    assert spec["parameters"] == [
        {"name": "lr", "float": {"min": 0.0001, "max": 0.1, "log": True}},
        {"name": "layers", "int": {"min": 2, "max": 6, "step": 2}},
        {"name": "kind", "values": [16, "1e-4", "y", "True"]},
    ]
    assert spec["objective"] == {"metric": "accuracy", "mode": "Max", "scope": "Best"}
    assert spec["rankings"] == [{"name": "loss", "metric": "loss", "mode": "Min", "scope": "Best"}]
    assert (spec["search"], spec["pruning"]) == (
        {"algorithm": "TPE", "seed": 7},
        {"algorithm": "Median", "grace": 5},
    )
    assert (spec["parallelism"], spec["maxFailedTrials"], spec["resources"]) == (
        3,
        1,
        {"limits": {"memory": "1Gi"}},
    )
    container = {"name": "trainer", "env": [{"name": "MODE", "value": "fast"}]}
    assert spec["podTemplate"] == {"spec": {"nodeSelector": {"pool": "gpu"}, "containers": [container]}}
    assert "old.yaml:12: spec.algorithm.algorithmSettings.n_EI_candidates: is left out" in notes
    trial = run_converted(tmp_path, "tuning")[0]
    point = trial["spec"]["parameters"]
    assert trial["status"]["metrics"] == {"accuracy": point["layers"], "loss": point["lr"]}
    assert cli("logs", tmp_path / "tuning", "0").stdout.endswith(f" fast {trial['metadata']['name']}\n")


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [("grid", None), ("sobol", "Sobol"), ("cmaes", "TPE"), ("hyperband", "Random"), ("pbt", "PBT")],
)
def test_katibs_algorithms(convert, tmp_path, name, algorithm):
    text = "\n".join(line for line in KATIB.replace("tpe", name).splitlines() if "earlyStopping" not in line)
    if algorithm is None:
        (tmp_path / "old.yaml").write_text(text)
        assert "a Grid cannot walk a float range" in refusal("convert", tmp_path / "old.yaml")
        return
    spec, notes = convert(text)
    assert spec["search"]["algorithm"] == algorithm
    assert ("algorithmName:" in notes, "pruning" in spec) == (name != "sobol", name == "hyperband")


def test_a_pytorch_job_becomes_one_pod(convert):
    experiment = yaml.safe_load(KATIB)
    job = experiment["spec"]["trialTemplate"]["trialSpec"]
    roles = {"Worker": {"replicas": 3, **job["spec"]}, "Master": {"replicas": 1, **job["spec"]}}
    job |= {"kind": "PyTorchJob", "spec": {"pytorchReplicaSpecs": roles}}
    spec, notes = convert(json.dumps(experiment))
    assert spec == convert(KATIB)[0]
    assert "becomes one Master" in notes and "pytorchReplicaSpecs.Worker: is left out" in notes


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("", ["--epochs=3", "--optimizer={'name': 'adam', 'lr': 0.001}", "--n=2"]),
        (
            'command: [python, "${program}", "$x y", "${args_json}"]',
            ["$x y", {"epochs": 3, "n": 2, "optimizer": {"lr": 0.001, "name": "adam"}}],
        ),
    ],
)
def test_a_wandb_sweep_passes_the_same_arguments(convert, tmp_path, command, arguments):
    (tmp_path / "train.py").write_text("import json, sys; print(json.dumps(sys.argv[1:])); print('loss=1')")
    spec, notes = convert(WANDB + command)
    assert spec["objective"] == {"metric": "loss", "mode": "Min"}
    assert "old.yaml:2: project: is left out" in notes
    assert len(run_converted(tmp_path, "old")) == 2
    got = json.loads(cli("logs", tmp_path / "old", "1").stdout.splitlines()[0])
    assert [json.loads(word) if word[0] == "{" else word for word in got] == arguments


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("min: 0, max: 1", {"int": {"min": 0, "max": 1}}),
        ("min: 0, max: 1.0", {"float": {"min": 0, "max": 1}}),
        (
            "distribution: log_uniform_values, min: 1e-5, max: 1",
            {"float": {"min": 1e-5, "max": 1, "log": True}},
        ),
        (
            "distribution: log_uniform, min: 0, max: 1",
            {"float": {"min": 1, "max": pytest.approx(math.e), "log": True}},
        ),
        ("distribution: q_uniform, min: 30, max: 99, q: 8", {"int": {"min": 32, "max": 96, "step": 8}}),
        ("distribution: q_log_uniform_values, min: 16, max: 64, q: 16", {"values": [16, 32, 48, 64]}),
        ("distribution: q_normal, mu: 5, sigma: 0.5", {"values": [4, 5, 6]}),
    ],
)
def test_wandbs_distributions(convert, given, wanted):
    text = (
        f"program: t.py\nmethod: bayes\nmetric: {{name: a, goal: maximize}}\nparameters: {{x: {{{given}}}}}\n"
    )
    spec, notes = convert(text + "early_terminate: {type: hyperband, max_iter: 27, s: 2, strict: true}")
    assert spec["parameters"] == [{"name": "x", **wanted}]
    assert spec["pruning"] == {"algorithm": "ASHA", "grace": 3, "reductionFactor": 3}
    assert ("quantiles" in notes) == ("values" in wanted)
    assert all(word in notes for word in ("no run_cap", "early_terminate.strict"))
    assert spec["search"] == {"algorithm": "GP"}


def test_a_tune_experiment(convert, tmp_path):
    spec, notes = convert("""
        Pong_PPO:
          run: PPO
          env: {grid_search: [CartPole-v1, Acrobot-v1]}
          num_samples: 3
          checkpoint_freq: 5
          local_dir: /results
          stop: {episode_reward_mean: 150, timesteps_total: 1e5}
          config:
            framework: tf
            num_gpus: 0.5
            lr: {grid_search: [1e-3, 1e-4]}
            model: {vf_share_layers: true, fcnet_hiddens: [{grid_search: [32, 64]}, 8]}
    """)
    assert spec["config"] == {"num_gpus": 0.5, "model": {"vf_share_layers": True}}
    assert {p["name"]: p["values"] for p in spec["parameters"]} == {
        "lr": [0.001, 0.0001],
        "model.fcnet_hiddens": [[32, 8], [64, 8]],
        "env": ["CartPole-v1", "Acrobot-v1"],
    }
    assert (spec["objective"]["metric"], spec["stop"]["timesteps_total"]) == ("episode_reward_mean", 100_000)
    assert (spec["checkpoints"], spec["resources"]) == ({"every": 5}, {"limits": {"nvidia.com/gpu": 1}})
    assert all(word in notes for word in ("local_dir", "framework: tf", "becomes pong-ppo", "rounded up"))
    assert cli_json("validate", tmp_path / "new.yaml")[0]["total"] == 24
    assert cli("convert", tmp_path / "old.yaml", "--strict", code=1).stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (WANDB.replace("project: ", "project:\u00a0"), "a no-break space"),
        ("a: 1", "is not a Katib Experiment"),
        (WANDB.replace("max: 2", "max: two"), "old.yaml:6: parameters.n.max: must be a number"),
        (WANDB.replace("max: 2", "max: 0"), "parameter n.int.min: min must not be above max"),
        (KATIB.replace("command: [sh, -c]", ""), "entrypoint is not known"),
        (
            KATIB.replace("reference: lr", "reference: rl"),
            "old.yaml:23: spec.trialTemplate.trialParameters[0]",
        ),
        (KATIB.replace("kind: Job", "kind: Workflow"), "write it as a batch Job"),
        ("a: {run: PPO, env: X, config: {lr: {grid_search: 3}}}", "grid_search takes a list"),
    ],
)
def test_what_cannot_be_converted_is_refused(tmp_path, text, words):
    (tmp_path / "old.yaml").write_text(text)
    assert words in refusal("convert", tmp_path / "old.yaml")


@pytest.mark.parametrize(("seed", "repeats"), [("1", 3), ("{grid_search: [1, 2]}", None)])
def test_a_tune_experiment_with_samples_and_a_seed_gives_a_valid_sweep(tmp_path, seed, repeats):
    file = tmp_path / "tune.yaml"
    file.write_text(f"a:\n  run: PPO\n  env: CartPole-v1\n  num_samples: 3\n  config: {{seed: {seed}}}\n")
    result = cli("convert", file)
    assert "is left out" in result.stderr
    assert yaml.safe_load(result.stdout)["spec"].get("repeats") == repeats
    file.write_text(result.stdout)
    assert cli_json("validate", file)[0]["total"] == (repeats or 2)


@pytest.mark.parametrize(
    ("macro", "reading"),
    [
        ("${args}", "p.add_argument('--norm', type=lambda s: s == 'True'); norm = p.parse_args().norm"),
        (
            "${args_no_boolean_flags}",
            "p.add_argument('--norm', action='store_true'); norm = p.parse_args().norm",
        ),
        ("${args_json_file}", "norm = json.load(open(sys.argv[1]))['norm']"),
        (
            "--quiet",
            "import wandb; wandb.init(config={'norm': 5}).log({'norm': (norm := wandb.config.norm)})",
        ),
    ],
)
def test_a_wandb_script_gets_its_booleans_with_no_edit(convert, tmp_path, macro, reading):
    start = "import argparse, json, sys; p = argparse.ArgumentParser()"
    (tmp_path / "train.py").write_text(f"{start}\n{reading}\nprint(f'norm={{int(norm)}}')")
    _, notes = convert(
        "program: train.py\nmethod: grid\nmetric: {name: norm, goal: maximize}\n"
        f"parameters: {{norm: {{values: [false, true]}}}}\n"
        f"command: ['${{interpreter}}', '${{program}}', '{macro}']"
    )
    assert [trial["status"]["value"] for trial in run_converted(tmp_path, "old")] == [0, 1] and not notes


@pytest.mark.parametrize("named", [True, False])
def test_katibs_tensorboard_collector_is_captured_in_a_folder_of_the_trials_own(convert, named):
    given = yaml.safe_load(KATIB)
    place = {"fileSystemPath": {"path": "/katib/logs/", "kind": "Directory"}}
    given["spec"]["metricsCollectorSpec"] = {"collector": {"kind": "TensorFlowEvent"}, "source": place}
    [container, *_] = given["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    container["command"] += ["--logs=/katib/logs/a"] * named
    spec, notes = convert(json.dumps(given))
    assert spec["trainer"]["reports"] == "TensorBoard" and "fileSystemPath" not in notes
    assert ("--logs=${trial.dir}/tensorboard/a" in spec["trainer"]["command"]) == named
    assert ('"mountPath": "/katib/logs"' in json.dumps(spec)) != named
