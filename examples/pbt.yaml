# Trains a population of four trials, two at a time. Every five steps, the weakest trial is replaced by a
# clone of the strongest. status.best.schedule lists the configurations that trained the best policy.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: pbt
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
    - {name: clip_param, float: {min: 0.1, max: 0.4}}
  objective: {metric: env_runners/episode_return_mean, mode: Max, window: 3}
  search: {algorithm: PBT, pbt: {interval: 5, quantile: 0.25}}
  stop: {step: 15}
  maxTrials: 4
  parallelism: 2
  resources:
    limits: {cpu: 1, memory: 1Gi}
    requests: {cpu: 500m}
  storage: {claimName: sweeps}
