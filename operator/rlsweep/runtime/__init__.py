"""Code that runs alongside the user's program, in the same way in a pod and in a local process."""
