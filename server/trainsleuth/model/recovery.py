"""What a platform offers for getting a job going again."""

from datetime import datetime
from typing import Literal

from trainsleuth.model.base import Model

Remedy = Literal["debug_resubmit", "fault_tolerance", "bisect"]
Action = Literal["resubmit", "clone_and_edit", "create_anew", "follow_retry"]


class Mount(Model):
    name: str
    path: str
    # A volume that outlives the job, and that it can write to.
    keeps_outputs: bool = False


class Retry(Model):
    """An attempt that the platform runs as a job of its own."""

    number: int
    job_id: str
    status: str
    has_failed: bool = False
    created_at: datetime | None = None


class Hold(Model):
    """The program has ended, and its pods are kept for debugging."""

    seconds: int
    # The job states no period, so `seconds` is the platform's usual one.
    assumed: bool = False
    until: datetime | None = None
    # The pod to enter.
    pod: str | None = None


class Recovery(Model):
    """The platform's means, and how the job has set them."""

    offers: list[Remedy] = []
    retries_automatically: bool = False
    attempt: int = 1
    retries_left: int | None = None
    # Set when this job is not the last of its attempts.
    latest: Retry | None = None
    hold: Hold | None = None
    mounts: list[Mount] = []
    # The variable that would let the job's log be fetched, while it is not set.
    log_setting: str | None = None


class RecoveryFindings(Model):
    """How the job can go on. `remedies` and `action` are advice, so a `resource.*` verdict has neither."""

    attempt: int = 1
    retries_automatically: bool = False
    retries_left: int | None = None
    latest: Retry | None = None
    hold: Hold | None = None
    hold_seconds_left: int | None = None
    # The first few pods whose logs would settle the cause, the most telling first.
    logs_needed: list[str] = []
    remedies: list[Remedy] = []
    action: Action | None = None
