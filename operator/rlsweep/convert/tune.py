"""A Tune or RLlib experiment: `name: {run, env, stop, config}`."""

from typing import Any

from rlsweep.api.loading import BadInput
from rlsweep.api.retired_envs import todays_env
from rlsweep.api.trainer import GPU
from rlsweep.convert.fields import Fields, Manifest, manifest
from rlsweep.convert.tune_space import space_fields

_RETURN = "env_runners/episode_return_mean"
_UNSUPPORTED = {
    "restore": "trials start from scratch",
    "scheduler": "set pruning, or search.algorithm: PBT",
    "search_alg": "set search.algorithm",
    "trial_name_creator": "set trialName",
    "loggers": "set trainer.loggers",
}


def convert_tune(name: str, source: Fields) -> Manifest:
    run, config = source.need("run", str), source.take("config", dict, {})
    env = source.take("env") or config.get("env")
    if env is None:
        module = run if ":" in run else f"train:{run}"
        trainer: dict[str, Any] = {"trainable": module}
        if module != run:
            source.note(
                "run", f"there is no env, so this is read as a trainable; change {module} to its module:name"
            )
    else:
        config = {key: value for key, value in config.items() if key != "env"}
        env = _with_todays_ids(source, env)
        if isinstance(env, dict):
            config["env"] = env
            env = next(iter(env.get("grid_search") or [None]))
        trainer = {"rllib": {"algorithm": run, "env": env}}
        _drop_framework_settings(source, config)
    if formats := source.take("export_formats", list):
        source.note("export_formats", f"{formats} is left out: trainer.export takes ONNX and TorchScript")
    stop = source.take("stop", dict, {})
    resources = _resources(source, config)
    try:
        space = space_fields(
            config, source.take("num_samples", int, 1), {}, lambda m: source.note("config", m)
        )
    except BadInput as error:
        raise source.error("config", str(error)) from None
    if env is not None and "repeats" in space:
        _resolve_seed_and_repeats(source, space)
    checkpoints, scored = _checkpoints(source)
    retries = source.take("max_failures", int)
    if retries is not None and not 0 <= retries <= 100:
        source.note("max_failures", "becomes retries: 100, the most that a Sweep allows")
        retries = 100
    spec = {
        "trainer": trainer,
        **space,
        "objective": _objective(source, scored, stop, rllib=env is not None),
        "stop": stop,
        "parallelism": source.take("max_concurrent_trials", int) or None,
        "retries": retries or None,
        "deadlineSeconds": round(source.take("time_budget_s", float, 0)) or None,
        "checkpoints": checkpoints,
        "storage": _storage(source),
        "resources": {"limits": resources} if resources else None,
    }
    if spec["parallelism"] is None and (space["parameters"] or len(space) > 2):
        source.note("", "Tune runs as many trials at once as fit, but a Sweep runs only one; set parallelism")
    if env is not None and not stop:
        source.note("", "there is no stop, so a trial never ends; add one")
    for key, cure in _UNSUPPORTED.items():
        source.drop(key, cure)
    return manifest(source, name, spec)


def _with_todays_ids(source: Fields, env: Any) -> Any:
    if isinstance(env, dict) and isinstance(listed := env.get("grid_search"), list):
        return env | {"grid_search": [_with_todays_ids(source, each) for each in listed]}
    if isinstance(env, str) and (new := todays_env(env)):
        source.note("env", f"{env} is retired, so this uses {new}, whose returns may differ")
        return new
    return env


def _drop_framework_settings(source: Fields, config: dict[str, Any]) -> None:
    if config.get("framework", "torch") != "torch":
        source.note(
            "config", f"framework: {config.pop('framework')} is left out: RLlib now supports only torch"
        )
    for key in ("eager_tracing", "enable_rl_module_and_learner", "enable_env_runner_and_connector_v2"):
        if config.pop(key, None) is not None:
            source.note("config", f"{key} is left out: trials use torch on RLlib's new API stack")


def _resolve_seed_and_repeats(source: Fields, space: dict[str, Any]) -> None:
    if any(parameter["name"] == "seed" for parameter in space["parameters"]):
        del space["repeats"]
        source.note("num_samples", "is left out: the grid sets the seed, so repeats would be identical")
    elif space["config"].pop("seed", None) is not None:
        source.note("config", "seed is left out, so that each repeat gets a different seed")


def _objective(
    source: Fields, scored: str | None, stop: dict[str, Any], *, rllib: bool
) -> dict[str, str] | None:
    metric, mode = source.take("metric", str), source.take("mode", str, "max")
    if metric:
        return {"metric": metric, "mode": mode.capitalize()}
    if scored:
        lowest = scored.startswith("min-")
        return {"metric": scored.removeprefix("min-"), "mode": "Min" if lowest else "Max", "scope": "Best"}
    if not rllib:
        source.note("", "there is no metric, so the Sweep picks no best trial; add an objective")
        return None
    metric = next((key for key in stop if key.endswith(("reward_mean", "return_mean"))), _RETURN)
    source.note("", f"there is no metric, so the objective is the highest {metric}")
    return {"metric": metric, "mode": "Max"}


def _checkpoints(source: Fields) -> tuple[dict[str, Any], str | None]:
    """The checkpoint settings, and the metric that Tune used to choose which checkpoints to keep."""
    new = source.child("checkpoint_config")
    policy = {
        "every": new.take("checkpoint_frequency", int, source.take("checkpoint_freq", int)),
        "atEnd": new.take("checkpoint_at_end", bool, source.take("checkpoint_at_end", bool)),
        "keep": new.take("num_to_keep", int, source.take("keep_checkpoints_num", int)),
    }
    scored = new.take("checkpoint_score_attribute", str, source.take("checkpoint_score_attr", str))
    if scored and new.take("checkpoint_score_order") == "min":
        scored = f"min-{scored}"
    if scored:
        source.note(
            "", f"Tune kept checkpoints by {scored}; a trial keeps its latest, and its best by the objective"
        )
    return {key: value for key, value in policy.items() if value is not None}, scored


def _resources(source: Fields, config: dict[str, Any]) -> dict[str, Any]:
    given = source.child("resources_per_trial")
    cpus = given.take("cpu", float, given.take("CPU", float))
    gpus = given.take("gpu", float, given.take("GPU", float))
    learners = config.get("num_learners", config.get("num_learner_workers"))
    learners = learners if isinstance(learners, int) and learners else 1
    holders = {"num_gpus": 1, "num_gpus_per_learner": learners, "num_gpus_per_learner_worker": learners}
    amounts = [config[key] * n for key, n in holders.items() if isinstance(config.get(key), int | float)]
    gpus = gpus or (0 if config.get("_fake_gpus") else max(amounts, default=0))
    if gpus % 1:
        cure = f"; to share each as Tune did, set trialsPerPod: {int(1 / gpus)}" if 0 < gpus <= 0.5 else ""
        source.note("", f"Kubernetes allocates only whole GPUs, so {gpus} is rounded up{cure}")
    workers = config.get("num_env_runners", config.get("num_workers"))
    if cpus is None and isinstance(workers, int) and workers > 0:
        # What Tune would reserve: one for each worker, and one for the driver.
        cpus = workers + 1
    limits = {"cpu": cpus, "memory": given.take("memory", int), GPU: int(-(-gpus // 1))}
    return {name: amount for name, amount in limits.items() if amount}


def _storage(source: Fields) -> dict[str, str] | None:
    found = None
    for holder, key in (
        (source, "storage_path"),
        (source, "upload_dir"),
        (source.child("sync_config"), "upload_dir"),
        (source, "local_dir"),
    ):
        if (path := holder.take(key, str)) and path.startswith(("s3://", "gs://")) and not found:
            found = {"uri": path}
        elif path:
            holder.note(key, "is left out: set storage.claimName, or give rlsweep run a --dir")
    return found
