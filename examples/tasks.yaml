# Which algorithm and learning rate work on both envs? Each env's return is scaled by its range, so that
# both count equally.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: tasks
spec:
  trainer:
    rllib: {algorithm: PPO, env: CartPole-v1}
  config:
    num_env_runners: 0
    model_config: {fcnet_hiddens: [32, 32]}
  tasks:
    - {name: cartpole, config: {env: CartPole-v1}, range: {low: 20, high: 500}}
    - {name: acrobot, config: {env: Acrobot-v1}, range: {low: -500, high: -80}}
  parameters:
    - {name: algorithm, values: [PPO, DQN]}
    - {name: lr, values: [0.003, 0.01], when: {parameter: algorithm, values: [PPO]}}
    - {name: lr, values: [0.0005], when: {parameter: algorithm, values: [DQN]}}
    - {name: train_batch_size_per_learner, values: [1024], when: {parameter: algorithm, values: [PPO]}}
    - {name: num_epochs, values: [3], when: {parameter: algorithm, values: [PPO]}}
    # DQN's batch size is not set above, so this is not set for DQN either.
    - {name: minibatch_size, expression: train_batch_size_per_learner // 4}
  objective: {metric: env_runners/episode_return_mean, mode: Max}
  stop: {num_env_steps_sampled_lifetime: 2000}
  parallelism: 2
  resources:
    limits: {cpu: 1, memory: 1Gi}
    requests: {cpu: 500m}
  storage: {claimName: sweeps}
