"""What a command's init container runs. A podTemplate may pin any release's image, and all have this path."""

from rlsweep.runtime.prepare import main

if __name__ == "__main__":
    main()
