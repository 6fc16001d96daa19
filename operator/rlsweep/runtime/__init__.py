"""What runs beside a user's program, the same in a pod and in a local process."""
