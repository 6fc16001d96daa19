# Sweeps a script that was not written for rlsweep. On a cluster, first:
#   kubectl create configmap plain-script --from-file examples/plain_script.py
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: plain-script
spec:
  trainer:
    command: [python, plain_script.py, --model_dir, "${trial.dir}"]
    reports: KeyValue
    code: {configMapName: plain-script}
  config:
    epochs: 5
    target: 3
    optimizer: {name: sgd, lr: 0.01}
    cpu: 100m
    memory: 128Mi
    gpus: 0
  parameters:
    - {name: optimizer.lr, values: [0.1, 0.4]}
    - {name: memory, values: [128Mi, 256Mi]}
  objective: {metric: loss, mode: Min}
  trialName: lr-${params.optimizer.lr}
  parallelism: 2
  resources:
    limits: {memory: "${params.memory}", nvidia.com/gpu: "${params.gpus}"}
    requests: {cpu: "${params.cpu}"}
  storage: {claimName: sweeps}
