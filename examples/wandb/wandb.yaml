# A W&B sweep file. `rlsweep convert` turns it into a Sweep.
name: wandb
program: train.py
method: grid
metric: {name: return, goal: maximize}
parameters:
  elite: {values: [3, 6, 16]}
early_terminate: {type: hyperband, min_iter: 2, eta: 2}
