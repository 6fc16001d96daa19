# The recommended plan: the GP sampler searches, and its best configuration is then trained on four fresh
# seeds. status.best has the mean over those seeds, and its 95% interval.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: gp-confirm
spec:
  trainer:
    rllib: {algorithm: PPO, env: CartPole-v1}
  config:
    num_env_runners: 0
    num_envs_per_env_runner: 8
    train_batch_size_per_learner: 1024
    model_config: {fcnet_hiddens: [32, 32]}
  parameters:
    - {name: lr, float: {min: 0.0003, max: 0.03, log: true}}
    - {name: gamma, float: {min: 0.9, max: 0.999, logit: true}}
    - {name: num_epochs, int: {min: 1, max: 8}}
    - {name: minibatch_size, values: [64, 128, 256, 512]}
  constraints:
    # At most 32 updates in each iteration.
    - num_epochs * train_batch_size_per_learner / minibatch_size <= 32
  objective: {metric: env_runners/episode_return_mean, mode: Max, window: 3}
  search:
    algorithm: GP
    first: [{lr: 0.003, gamma: 0.99, num_epochs: 3, minibatch_size: 256}]
  maxTrials: 28
  confirm: {top: 1, seeds: 4}
  stop: {step: 10}
  parallelism: 2
  resources:
    limits: {cpu: 1, memory: 1Gi}
    requests: {cpu: 500m}
  storage: {claimName: sweeps}
