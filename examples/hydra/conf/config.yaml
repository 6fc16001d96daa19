defaults:
  - agent: q_learning
  - _self_

seed: 0
epochs: 8
episodes: 200
gamma: 0.95
