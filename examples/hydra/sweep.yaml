apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata: {name: hydra}
spec:
  trainer:
    command: [python, train.py]
    args: Hydra
    reports: KeyValue
    workingDir: Trial
    pip: [hydra-core]
  config: {seed: "${trial.seed}"}
  parameters:
    - {name: agent.epsilon, values: [0.05, 0.6]}
    - {name: agent, values: [q_learning, sarsa]}
  objective: {metric: success, mode: Max}
  pruning: {algorithm: ASHA, grace: 2, reductionFactor: 2}
  storage: {claimName: sweeps}
