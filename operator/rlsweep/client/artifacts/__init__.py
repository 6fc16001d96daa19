"""Transfers a sweep's files: uploads the user's code, and downloads checkpoints."""
