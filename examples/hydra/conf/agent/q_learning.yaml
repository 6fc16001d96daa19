name: Q-learning
on_policy: false
lr: 0.1
epsilon: 0.1
