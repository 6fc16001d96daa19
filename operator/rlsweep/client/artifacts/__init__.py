"""Moves a sweep's files: the user's code on the way in, and checkpoints on the way out."""
