"""The same program as `rlsweep_trainer`. An image that is too old for `podsPerTrial` fails on this name."""

import runpy

if __name__ == "__main__":
    runpy.run_module("rlsweep_trainer", run_name="__main__")
