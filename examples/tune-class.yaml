# Two Sweeps that train the same Ray Tune Trainable class.
#
#   rlsweep run examples/tune-class.yaml
#
# On a cluster, first: kubectl create configmap tune-class --from-file=examples/tune_class.py
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: bandit-search
spec:
  trainer:
    trainable: tune_class:Bandit
    code: {configMapName: tune-class}
    loggers: []
  config: {pulls: 200}
  parameters:
    - {name: epsilon, values: [0.1, 0.9]}
  objective: {metric: mean_reward, mode: Max, window: 3}
  stop: {training_iteration: 6}
  checkpoints: {every: 0, atEnd: true}
  parallelism: 2
---
# This Sweep has no parameters, so it runs one trial. The trial finishes by reporting `done`. It also calls a
# custom logger and exports its model.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: bandit-export
spec:
  trainer:
    trainable: tune_class:Bandit
    code: {configMapName: tune-class}
    callbacks: ["tune_class:RewardLog"]
    export: [model]
  config: {epsilon: 0.2, pulls: 200, budget: 1000}
  objective: {metric: mean_reward, mode: Max}
  checkpoints: {every: 2, keep: 2}
  trialName: bandit-${trial.index}
