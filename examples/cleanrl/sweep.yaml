apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata: {name: cleanrl}
spec:
  trainer:
    command: [python, train.py]
    args: Tyro
    reports: TensorBoard
    workingDir: Trial
    pip: [tyro, tensorboard]
  config: {seed: "${trial.seed}", total_timesteps: 10000}
  parameters:
    - {name: learning_rate, values: [0.01, 0.003, 0.00001]}
  objective: {metric: charts/episodic_return, mode: Max, window: 20}
  pruning: {algorithm: ASHA, grace: 2500, reductionFactor: 2}
  checkpoints: {files: runs/*/policy.pt}
  storage: {claimName: sweeps}
