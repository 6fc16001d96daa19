apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata: {name: sb3}
spec:
  trainer:
    command: [python, train.py]
    args: Flags
    resumeArgs: ["--resume=${trial.checkpoint}"]
    reports: TensorBoard
    workingDir: Trial
    pip: [stable-baselines3, tensorboard]
  config: {seed: "${trial.seed}", timesteps: 8192, sizes: [32, 32]}
  parameters:
    - {name: lr, values: [0.003, 0.001, 0.000001]}
  objective: {metric: rollout/ep_rew_mean, mode: Max, scope: Best}
  pruning: {algorithm: ASHA, grace: 2048, reductionFactor: 2}
  checkpoints: {files: models/*.zip}
  storage: {claimName: sweeps}
