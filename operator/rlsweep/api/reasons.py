"""The reasons in conditions, Trials and Events. Programs match on them, so none may be renamed."""

# Why a sweep ended.
TRIALS_ENDED = "TrialsEnded"
GOAL_REACHED = "GoalReached"
GOAL_NOT_CONFIRMED = "GoalNotConfirmed"
TOO_MANY_FAILURES = "TooManyFailures"
NO_TRIAL_SUCCEEDED = "NoTrialSucceeded"
REQUIREMENT_NOT_MET = "RequirementNotMet"
NOT_CONFIRMED = "NotConfirmed"
DEADLINE_EXCEEDED = "DeadlineExceeded"
SEARCH_FAILED = "SearchFailed"
INVALID_SPEC = "InvalidSpec"
NAMESPACE_NOT_ALLOWED = "NamespaceNotAllowed"

# Why a trial succeeded or was pruned.
COMPLETED = "Completed"
STOP_CRITERION_MET = "StopCriterionMet"
FELL_BEHIND = "FellBehind"
OUTPERFORMED = "Outperformed"
NOTHING_LEFT = "NothingLeft"
SWEEP_FAILED = "SweepFailed"

# Why an attempt failed.
ERROR = "Error"
EXCEPTION = "Exception"
OUT_OF_MEMORY = "OutOfMemory"
CANNOT_LAUNCH = "CannotLaunch"
SETUP_FAILED = "SetupFailed"
INSTALL_FAILED = "InstallFailed"
TIMED_OUT = "TimedOut"
DIVERGED = "Diverged"
NO_METRIC = "NoMetric"
INVALID_CONFIG = "InvalidConfig"
STORAGE_FULL = "StorageFull"
STORAGE_NOT_WRITABLE = "StorageNotWritable"
STORAGE_UNREACHABLE = "StorageUnreachable"
STORAGE_IN_USE = "StorageInUse"
CHECKPOINT_MISSING = "CheckpointMissing"
LATER_FORMAT = "LaterFormat"

# Why a trial is pending again.
PREEMPTED = "Preempted"
INTERRUPTED = "Interrupted"
SUSPENDED = "Suspended"
REPLACED = "Replaced"
QUEUED = "Queued"
REOPENED = "Reopened"
ROUND_ENDED = "RoundEnded"

# Why an attempt waits.
QUOTA_EXCEEDED = "QuotaExceeded"
POD_SECURITY_REFUSED = "PodSecurityRefused"
CREATE_REFUSED = "CreateRefused"
CLAIM_NOT_SHARED = "ClaimNotShared"
BAD_POD_TEMPLATE = "BadPodTemplate"
NAME_TAKEN = "NameTaken"
BACKING_OFF = "BackingOff"
NODE_NOT_READY = "NodeNotReady"
POD_NOT_ENDING = "PodNotEnding"
LOG_UNREADABLE = "LogUnreadable"
API_ERROR = "ApiError"
OPERATOR_ERROR = "OperatorError"
SLOW_START = "SlowStart"
NO_FREE_GPU = "NoFreeGPU"

# Why a sweep with free slots starts no trial.
SLOW_SAMPLER = "SlowSampler"

# Waits that Kubernetes names.
UNSCHEDULABLE = "Unschedulable"
PULLING = "Pulling"
ERR_IMAGE_PULL = "ErrImagePull"
INVALID_IMAGE_NAME = "InvalidImageName"
CREATE_CONTAINER_CONFIG_ERROR = "CreateContainerConfigError"

# Warnings.
METRIC_NOT_REPORTED = "MetricNotReported"
BAD_REPORT = "BadReport"
REPORTS_LOST = "ReportsLost"
STEPS_RENUMBERED = "StepsRenumbered"
CHECKPOINT_OVERWRITTEN = "CheckpointOverwritten"
NO_CHECKPOINT_FILES = "NoCheckpointFiles"
NO_STORAGE = "NoStorage"
NOT_IN_POPULATION = "NotInPopulation"
GPU_UNAVAILABLE = "GPUUnavailable"
GPU_NOT_GRANTED = "GPUNotGranted"
CANNOT_SAVE = "CannotSave"
CONFIG_TRANSLATED = "ConfigTranslated"
METRIC_TRANSLATED = "MetricTranslated"

# Why a sweep's best may mislead.
FAILED_SEEDS = "FailedSeeds"
PRUNED_TASKS = "PrunedTasks"
MIXED_CODE = "MixedCode"
SHARED_SEED = "SharedSeed"
BIASED_SCORES = "BiasedScores"
ENVS_COMPETE = "EnvsCompete"

# Events, and conditions that no longer hold.
STARTED = "Started"
RESUMED = "Resumed"
CLEARED = "Cleared"
