"""Runs `trainer.trainable`, and supports Ray Tune's result files and callbacks, without a Tuner."""
