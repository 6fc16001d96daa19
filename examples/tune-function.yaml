# Sweeps an unmodified Ray Tune function, which saves checkpoints and resumes from them if it is interrupted.
#
#   rlsweep run examples/tune-function.yaml
#
# On a cluster, first: kubectl create configmap tune-function --from-file=examples/tune_function.py
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: tune-function
spec:
  trainer:
    trainable: tune_function:train
    code: {configMapName: tune-function}
  config: {steps: 100}
  parameters:
    - {name: rate, values: [0.01, 0.1]}
  objective: {metric: loss, mode: Min}
  trialName: descent-${params.rate}
  parallelism: 2
