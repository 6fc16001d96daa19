# PPO with a gated transformer learns to repeat the bit that it saw two steps ago.
# A perfect return is 100. A policy without memory stays near 0. See docs/attention.md.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata: {name: attention}
spec:
  trainer:
    rllib: {algorithm: PPO, env: RepeatAfterMe, module: GTrXL}
  config:
    env_config: {repeat_delay: 2}
    gamma: 0.99
    num_envs_per_env_runner: 20
    entropy_coeff: 0.001
    num_epochs: 5
    vf_loss_coeff: 1.0e-5
    # The next five settings are for speed. Each answer is rewarded at once, so a low lambda loses nothing.
    num_env_runners: 0
    lr: 0.001
    lambda_: 0.5
    train_batch_size_per_learner: 2000
    minibatch_size: 500
    model_config:
      num_transformer_units: 1
      attn_dim: 64
      num_heads: 2
      head_dim: 32
      memory_tau: 50
      ff_hidden_dim: 32
      max_seq_len: 50
  objective: {metric: env_runners/episode_return_mean, mode: Max, require: 80}
  stop:
    training_iteration: 200
    num_env_steps_sampled_lifetime: 500000
    env_runners/episode_return_mean: 80
  resources:
    limits: {cpu: 1, memory: 2Gi}
