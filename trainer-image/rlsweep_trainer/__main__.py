import atexit
import os
import sys

if __name__ == "__main__":
    # A shared pod listens for SIGTERM before its slow imports.
    if "RLSWEEP_POD" in os.environ and "RLSWEEP_SETUP" not in os.environ:
        from rlsweep_trainer.shared_pod import main
    else:
        from rlsweep_trainer.train import main
    code = main()
    # Exit directly: a leftover training thread must not hold the GPU, and unloading torch takes a second.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
