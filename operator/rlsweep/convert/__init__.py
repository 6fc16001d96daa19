"""Converts other tools' files into Sweeps, and reports everything that it cannot convert."""
