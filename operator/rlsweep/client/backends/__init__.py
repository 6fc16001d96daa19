"""Where the SDK finds a sweep: on a cluster, or in a run folder."""
