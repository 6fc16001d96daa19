"""Runs the planner's decisions on one machine, with files and processes."""
