name: SARSA
on_policy: true
lr: 0.1
epsilon: 0.1
