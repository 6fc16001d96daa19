# Eight small PPO trials on one GPU, four at a time. Run it with `kubectl apply -f` or with `rlsweep run`.
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: shared-gpu
spec:
  trainer:
    rllib: {algorithm: PPO, env: CartPole-v1}
  config:
    train_batch_size_per_learner: 1000
    num_epochs: 10
  parameters:
    - {name: lr, values: [0.003, 0.001, 0.0003, 0.0001]}
    - {name: gamma, values: [0.95, 0.99]}
  objective: {metric: env_runners/episode_return_mean, mode: Max}
  stop: {training_iteration: 10}
  parallelism: 4
  trialsPerPod: 4
  # These are the pod's, so each trial gets one CPU and a quarter of the GPU's memory.
  resources:
    # On a cluster without GPUs, remove nvidia.com/gpu.
    limits: {nvidia.com/gpu: 1, cpu: 4, memory: 4Gi}
    requests: {cpu: 500m}
  storage: {claimName: sweeps}
