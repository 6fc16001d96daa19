"""Holds a released entry point. The code is in rlsweep.runtime."""
