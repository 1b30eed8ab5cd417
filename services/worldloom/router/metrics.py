"""What a router counts as it plays. No label names a session or a tenant."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()

_LATENCY = (0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 5, 10)
_WAIT = (0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 30, 60, 120, 300, 900)

ACTION_TO_FRAME = Histogram(
    "worldloom_action_to_frame_seconds",
    "From a change of the controls reaching the router to the first frame that reflects it leaving.",
    buckets=_LATENCY,
)
FIRST_FRAME = Histogram(
    "worldloom_first_frame_seconds",
    "From a real-time player's attach to its first frame, with any time in the queue.",
    buckets=_WAIT,
)
FRAMES = Counter("worldloom_frames_total", "Real-time frames made.")
LATE_FRAMES = Counter("worldloom_late_frames_total", "Moments at which a real-time frame was due and had not left.")
SLACK = Histogram(
    "worldloom_slack_seconds",
    "How long before it was due a real-time chunk's tightest frame left. Negative if late.",
    buckets=(-5, -1, -0.25, -0.1, -0.03, 0, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1),
)
REVISIONS = Counter(
    "worldloom_revisions_total",
    "Changes of input inside a chunk: `made` into a revision, or `put_off` for want of spare time.",
    ["outcome"],
)
CHUNK_PARTS = Histogram(
    "worldloom_chunk_seconds",
    "Time in each part of a chunk, as in ChunkTimings.",
    ["part"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 10, 60),
)
RESTORES = Histogram("worldloom_restore_seconds", "Building a world on its workers.", ["cause"], buckets=_WAIT)
ERRORS = Counter("worldloom_errors_total", "Calls and streams that ended with an error.", ["reason"])

for cause in ("start", "resume", "recovery", "move"):  # A series that appears with its first event has no rate.
    RESTORES.labels(cause)
for outcome in ("made", "put_off"):
    REVISIONS.labels(outcome)
TASKS = Histogram(
    "worldloom_errand_seconds",
    "Transcribing, describing, directing or speaking, with any wait for the model.",
    ["errand"],
    buckets=(0.25, 0.5, 1, 2, 3, 4, 6, 10, 30, 120),
)
TASK_FAILURES = Counter("worldloom_errand_failures", "Story tasks that were given up.", ["ability"])
MODERATIONS = Histogram(
    "worldloom_moderation_seconds",
    "Calls to the moderation endpoint: `passed`, `flagged` or `failed`.",
    ["outcome"],
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
)
WEBHOOKS = Counter("worldloom_webhooks_total", "Attempts to send a webhook: `sent` or `failed`.", ["outcome"])
WEBHOOK_BACKLOG = Gauge("worldloom_webhook_backlog", "Events still to be sent. Only the router that sends counts them.")
for outcome in ("passed", "flagged", "failed"):
    MODERATIONS.labels(outcome)
for outcome in ("sent", "failed"):
    WEBHOOKS.labels(outcome)
