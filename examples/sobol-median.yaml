# The Sobol sampler covers the ranges evenly. The median pruner compares trials after equal numbers of env
# steps, so that the comparison is fair between different batch sizes.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: sobol-median
spec:
  trainer:
    rllib: {algorithm: PPO, env: CartPole-v1}
  config:
    num_env_runners: 0
    num_envs_per_env_runner: 8
    minibatch_size: 256
    num_epochs: 3
    model_config: {fcnet_hiddens: [32, 32]}
  parameters:
    - {name: lr, float: {min: 0.0003, max: 0.03, log: true}}
    - {name: train_batch_size_per_learner, int: {min: 512, max: 2048, step: 512}}
  objective: {metric: env_runners/episode_return_mean, mode: Max, window: 3}
  search: {algorithm: Sobol}
  pruning: {algorithm: Median, time: num_env_steps_sampled_lifetime, grace: 4096}
  stop: {num_env_steps_sampled_lifetime: 16384}
  maxTrials: 8
  parallelism: 2
  resources:
    limits: {cpu: 1, memory: 1Gi}
    requests: {cpu: 500m}
  storage: {claimName: sweeps}
