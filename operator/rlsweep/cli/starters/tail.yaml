  # GP learns from the scores, and allows for lucky seeds. The others are Grid, Random, Sobol, TPE and PBT.
  # The seed fixes the configurations and the trials' seeds. Change it to search anew.
  search: {algorithm: GP, seed: SEED}
  # The trials of the search. For a quick check that everything runs, add --set maxTrials=2 to the command.
  maxTrials: 28
  # Then the best configuration is trained on four fresh seeds, which give its score and a 95% interval.
  confirm: {top: 1, seeds: 4}
  parallelism: 2
  # Uncomment this to stop weak trials early.
  # pruning: {algorithm: ASHA, grace: 2}
  resources:
    # For a GPU, add nvidia.com/gpu: 1.
    limits: {cpu: 1, memory: 2Gi}
  # Where checkpoints go on a cluster: a volume claim, or uri: s3://BUCKET/PREFIX.
  # You can leave this out if the chart sets a default.
  storage: {claimName: sweeps}
