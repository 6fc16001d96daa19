# Each PPO trial runs on three pods, which form one Ray cluster with an env runner for each of their CPUs.
# `rlsweep run` runs each trial on one machine instead. See docs/pods.md.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: multi-pod
spec:
  trainer:
    rllib: {algorithm: PPO, env: CartPole-v1}
  config:
    train_batch_size_per_learner: 3000
    num_epochs: 10
  parameters:
    - {name: lr, values: [0.001, 0.0003]}
  objective: {metric: env_runners/episode_return_mean, mode: Max}
  stop:
    training_iteration: 30
    env_runners/episode_return_mean: 150
  checkpoints: {every: 1}
  podsPerTrial: 3
  resources:
    # These are each pod's.
    limits: {cpu: 1, memory: 2Gi}
    requests: {cpu: 250m}
  # The pods may be on different nodes, so the claim must be ReadWriteMany. A bucket works too.
  storage: {claimName: sweeps}
