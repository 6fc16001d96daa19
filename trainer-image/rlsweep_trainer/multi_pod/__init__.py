"""`podsPerTrial`: joins a trial's pods into one Ray cluster. Pod 0 is its head, and trains."""
