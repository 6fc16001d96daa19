  trainer:
    # Any program. It can also read its parameters from $RLSWEEP_TRIAL_DIR/params.json.
    command: [python, train.py, "--lr=${params.lr}", "--batch-size=${params.batch_size}", "--seed=${trial.seed}"]
    # With KeyValue, the program prints its metrics like this: loss=0.31
    # With JSON, it prints lines like this: RLSWEEP {"metrics": {"loss": 0.31}, "checkpoint": "ckpt-3"}
    reports: KeyValue
    # image: my-image:1
  # The parameters to vary. Each has values, float, int or expression. A dotted name sets a nested key.
  parameters:
    - {name: lr, float: {min: 0.00003, max: 0.003, log: true}}
    - {name: batch_size, values: [32, 128]}
  # A trial's score is the last value of this metric. Add scope: Best to use its best value instead.
  objective: {metric: loss, mode: Min}
