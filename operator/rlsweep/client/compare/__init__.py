"""Compares the winners of several sweeps, or the configurations of one, as a paper would."""
