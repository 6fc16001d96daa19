apiVersion: v2
name: rlsweep
description: Hyperparameter sweeps for reinforcement learning
type: application
version: 0.2.0
appVersion: 0.2.0
# Job podReplacementPolicy and CEL optional types.
kubeVersion: ">=1.30.0-0"
