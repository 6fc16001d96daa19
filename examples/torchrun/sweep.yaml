apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata: {name: torchrun}
spec:
  podsPerTrial: 2
  trainer:
    command: [torchrun, train.py]
    args: Flags
    resumeArgs: [--resume, "${trial.checkpoint}"]
  config: {seed: "${trial.seed}", updates: 30, out: "${trial.dir}"}
  parameters:
    - {name: lr, values: [0.1, 0.001]}
  objective: {metric: reward, mode: Max}
  storage: {claimName: sweeps}
