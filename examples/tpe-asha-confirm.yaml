# The TPE sampler chooses configurations, the ASHA pruner stops weak trials early, and the best three
# configurations are trained again on fresh seeds. status.best then has the mean over those fresh seeds, its
# 95% interval, and the configurations that are not significantly worse.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: tpe-asha-confirm
spec:
  trainer:
    rllib: {algorithm: PPO, env: CartPole-v1}
  config:
    num_env_runners: 0
    num_envs_per_env_runner: 8
    train_batch_size_per_learner: 1024
    minibatch_size: 256
    num_epochs: 3
    model_config: {fcnet_hiddens: [32, 32]}
  parameters:
    - {name: lr, float: {min: 0.0003, max: 0.03, log: true}}
    - {name: lambda_, float: {min: 0.8, max: 1, step: 0.01}}
    - {name: use_kl_loss, values: [true, false]}
    - {name: kl_target, float: {min: 0.003, max: 0.03, log: true}, when: {parameter: use_kl_loss, values: [true]}}
  objective: {metric: env_runners/episode_return_mean, mode: Max, window: 3}
  search: {algorithm: TPE}
  pruning: {algorithm: ASHA, grace: 3}
  confirm: {top: 3, seeds: 4}
  stop: {step: 12}
  maxTrials: 24
  parallelism: 2
  resources:
    limits: {cpu: 1, memory: 1Gi}
    requests: {cpu: 500m}
  storage: {claimName: sweeps}
