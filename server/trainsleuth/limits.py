"""The fixed limits on what is requested from a platform and returned to a caller."""

LOG_LINES = 100
DEEP_LOG_LINES = 2000
DEEP_LOG_PODS = 16
CONTEXT_LINES = 3
JOB_EVENTS = 50
POD_EVENTS = 20
LISTED_JOBS = 50

REPORT_CHARS = 8000
VERDICT_CHARS = 8000
RESULT_CHARS = 24_000
# What is redacted of a value before it is cut: far more than is shown, so that a secret is whole when it is sought.
REDACTED_CHARS = 2**16

PASTED_LOG_CHARS = 2_000_000
DRAFT_CHARS = 100_000
LOG_FILES = 20_000

# The other jobs that a node's history examines, and the reads that each of them is allowed.
HISTORY_DAYS = 7
HISTORY_JOBS = 10
HISTORY_READS = 40

DEADLINE_SECONDS = 45.0
LONGEST_DEADLINE_SECONDS = 3600
JOB_SECONDS = 15.0
