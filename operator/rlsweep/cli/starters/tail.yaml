  # The sampler: Grid, Random, Sobol, TPE or PBT.
  search: {algorithm: Random}
  maxTrials: 4
  parallelism: 2
  # Uncomment this to stop weak trials early.
  # pruning: {algorithm: ASHA, grace: 2}
  # Uncomment this to retrain the best two configurations on three fresh seeds each.
  # The best score then comes with a confidence interval.
  # confirm: {top: 2, seeds: 3}
  resources:
    # For a GPU, add nvidia.com/gpu: 1.
    limits: {cpu: 1, memory: 2Gi}
  # Where checkpoints go on a cluster: a volume claim, or uri: s3://BUCKET/PREFIX.
  # You can leave this out if the chart sets a default.
  storage: {claimName: sweeps}
