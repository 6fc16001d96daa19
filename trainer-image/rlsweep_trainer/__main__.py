import atexit
import os
import sys

from rlsweep_trainer.train import main

if __name__ == "__main__":
    code = main()
    # Exit directly: a leftover training thread must not hold the GPU, and unloading torch takes a second.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
