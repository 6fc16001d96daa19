# Trains a custom env with two agents. Each agent has its own policy, and both policies are exported.
#
#   rlsweep run examples/multi-agent.yaml
#
# On a cluster, first: kubectl create configmap signalling --from-file=examples/signalling.py
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: multi-agent
spec:
  trainer:
    rllib: {algorithm: PPO, env: "signalling:Signalling"}
    code: {configMapName: signalling}
    export: [TorchScript]
  config:
    env_config: {symbols: 2}
    # Without these two settings, all agents share one policy. The mapping may also be a module:function.
    policies: [speaker, listener]
    policy_mapping_fn: {sender: speaker, receiver: listener}
    train_batch_size_per_learner: 256
    minibatch_size: 128
    num_epochs: 4
    model_config: {fcnet_hiddens: [16]}
  parameters:
    - {name: lr, values: [0.03]}
  # Both agents get a reward of 1 when the receiver names the secret. Guessing therefore gives a mean
  # return of 1, and perfect play gives 2.
  objective: {metric: env_runners/episode_return_mean, mode: Max, require: 1.6}
  stop: {training_iteration: 40, env_runners/episode_return_mean: 1.6}
