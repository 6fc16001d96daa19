"""The part of rlsweep that runs in the user's own Python, which may be as old as 3.9 and has none of ours.

So it imports only the standard library, and itself only by relative imports. An init container copies
this folder into a command's pod. `start.py` launches the program, and `path/` goes on its PYTHONPATH.
"""
