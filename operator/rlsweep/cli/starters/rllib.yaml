  trainer:
    rllib:
      algorithm: PPO
      # A Gymnasium id, or an env class in this folder, written as module:Class.
      env: "ENV"
    # export: [ONNX]
  # RLlib's settings, the same for every trial.
  config:
    train_batch_size_per_learner: 2000
    num_epochs: 10
  # The parameters to vary. Each has values, float, int or expression. A dotted name sets a nested key.
  parameters:
    - {name: lr, float: {min: 0.00003, max: 0.003, log: true}}
    - {name: gamma, float: {min: 0.9, max: 0.999, logit: true}}
  # A trial's score is the mean of its last `window` reports.
  objective: {metric: env_runners/episode_return_mean, mode: Max, window: 2}
  # A trial finishes at the first report that reaches any of these thresholds.
  stop: {training_iteration: 5}
