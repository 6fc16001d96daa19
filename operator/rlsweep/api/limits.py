"""Every limit on size, nesting and rate. docs/sweep.md states them for users."""

NAME_LENGTH = 63
TRIALS = 100_000
PARALLELISM = 10_000
TRIALS_PER_POD = 64
PODS_PER_TRIAL = 256
PARAMETERS = 64
VALUES = 10_000
CONSTRAINTS = 32
EXPRESSION_LENGTH = 1_000
EXPRESSION_TOKENS = 150
FIRST_CONFIGURATIONS = 100
TASKS = 64
RANKINGS = 8
STOP_CRITERIA = 16
WINDOW = 1_000
SEEDS = 100
CONFIRMED_GROUPS = 100
METRIC_NAME_LENGTH = 200
# The largest integer that a double, and so every JSON reader, holds exactly.
EXACT_INTEGER = 2**53 - 1

FILE_BYTES = 4 * 1024 * 1024
# What YAML aliases may add to a file, over all its documents.
ALIAS_BYTES = 4 * 1024 * 1024
ALIAS_VALUES = 500_000
SPEC_BYTES = 256 * 1024
# Parameters are passed in one environment variable, which Linux limits to 128 KiB.
PARAMS_BYTES = 96 * 1024
NESTING = 32

# Container runtimes split longer lines, and another stream may write between the parts.
REPORT_BYTES = 16 * 1024
CHECKPOINT_PATH_LENGTH = 255

STORED_METRICS = 64
CURVE_POINTS = 64
RUNGS = 100
TIED_GROUPS = 32
SCHEDULE_ENTRIES = 64
SCHEDULE_BYTES = 64 * 1024
LOGGED_ATTEMPTS = 8
LOG_TAIL_LINES = 20
LOG_TAIL_LINE_LENGTH = 300
MESSAGE_LENGTH = 1_500
WARNINGS = 16
