# Tunes DQN on two envs, then trains the winner on three fresh seeds. The two Sweeps in this folder have the
# same tasks and budgets, so that `rlsweep compare` is fair.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: dqn
spec:
  trainer:
    rllib: {algorithm: DQN, env: CartPole-v1}
  config:
    num_env_runners: 0
    model_config: {fcnet_hiddens: [64, 64]}
    epsilon: [[0, 1.0], [4000, 0.05]]
    num_steps_sampled_before_learning_starts: 500
    rollout_fragment_length: 8
    target_network_update_freq: 100
  tasks:
    - {name: cartpole, config: {env: CartPole-v1}, range: {low: 20, high: 500}}
    - {name: acrobot, config: {env: Acrobot-v1}, range: {low: -500, high: -80}}
  parameters:
    - {name: lr, values: [0.0003, 0.003]}
  objective: {metric: env_runners/episode_return_mean, mode: Max}
  stop: {num_env_steps_sampled_lifetime: 6000}
  confirm: {top: 1, seeds: 3}
  parallelism: 2
  resources:
    limits: {cpu: 1, memory: 1Gi}
    requests: {cpu: 500m}
  storage: {claimName: sweeps}
