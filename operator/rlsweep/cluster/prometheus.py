"""The operator's Prometheus metrics. No label holds a name, so their number stays small."""

from prometheus_client import Counter, Gauge, Histogram

SWEEPS = Gauge("rlsweep_sweeps", "Sweeps, by phase.", ["phase"])
STALLED = Gauge("rlsweep_sweeps_stalled", "Sweeps whose Stalled condition holds.")
TRIALS = Gauge("rlsweep_trials", "Trials, by phase.", ["phase"])
ATTEMPTS = Counter("rlsweep_attempts_ended", "Attempts that ended, by the trial's next phase.", ["phase"])
LOGS = Gauge("rlsweep_followed_logs", "Logs that are being followed.")
LOG_BYTES = Counter("rlsweep_log_bytes", "Bytes read from trials' logs.")
PASSES = Histogram("rlsweep_reconcile_seconds", "The time that one pass over a Sweep took.")
FAILED_PASSES = Counter("rlsweep_reconcile_errors", "Passes that ended in an error and were tried again.")
API_WRITES = Counter("rlsweep_api_writes", "Writes sent to the API server.", ["resource"])
API_ERRORS = Counter("rlsweep_api_errors", "Error replies from the API server.", ["code"])
LEADER = Gauge("rlsweep_leader", "1 while this pod holds the Lease.")
