# An RLlib config as it was written in 2020. Its old keys and metric names are translated, with a warning.
#
#   rlsweep run examples/rllib-legacy.yaml
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: rllib-legacy
spec:
  trainer:
    rllib: {algorithm: PPO, env: CartPole-v1}
  config:
    framework: torch
    num_gpus: 0
    num_workers: 0
    num_envs_per_worker: 4
    train_batch_size: 1000
    sgd_minibatch_size: 250
    num_sgd_iter: 6
    lambda: 0.95
    observation_filter: MeanStdFilter
    model: {fcnet_hiddens: [32], vf_share_layers: true}
  parameters:
    - {name: lr, values: [0.003]}
  objective: {metric: episode_reward_mean, mode: Max}
  rankings:
    - {name: policy-loss, metric: info/learner/default_policy/learner_stats/policy_loss, mode: Min}
    - {name: fewest-episodes, metric: episodes_this_iter, mode: Min, scope: Best}
  stop: {timesteps_total: 4000, episode_reward_mean: 150}
