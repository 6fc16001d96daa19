  trainer:
    # A Ray Tune function or Trainable class in this folder, written as module:name.
    trainable: train:train
  # The trainable's config, the same for every trial.
  config:
    epochs: 10
  # The parameters to vary. Each has values, float, int or expression. A dotted name sets a nested key.
  parameters:
    - {name: lr, float: {min: 0.00003, max: 0.003, log: true}}
    - {name: batch_size, values: [32, 128]}
  # Trials are scored by this metric, which the trainable must pass to tune.report.
  objective: {metric: loss, mode: Min}
  # A trial finishes when the trainable returns, or at the first report that reaches any of these thresholds.
  stop: {training_iteration: 10}
