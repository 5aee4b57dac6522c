"""What a job was launched to be, and whether its start bore that out."""

from typing import Literal

from trainsleuth.model.base import Model, Phrase

# `joining`: the head counts the nodes, or a worker looks for the head. `waiting`: the program waits for nodes itself.
Stage = Literal["preparing", "joining", "joined", "idle", "running", "waiting"]
CheckName = Literal["placement", "ray_membership", "final_config", "training_signal", "output_path"]
CheckStatus = Literal["verified", "failed", "not_seen"]


class Sighting(Model):
    """A line of a log or a field of the job, with the figure that it states."""

    source: str
    text: str
    number: int | None = None


class Flaw(Model):
    """Something in the job's definition that the platform accepts and can never run."""

    cause: str
    summary: Phrase
    shown_by: Sighting
    step: Phrase


class StartLog(Model):
    """What one pod's log shows of its latest run. The beginning of a long log is gone, and so is what it showed."""

    whole: bool = True
    stage: Stage | None = None
    last_line: Sighting | None = None
    rank: int | None = None
    # The start-up script's count of Ray's nodes, for how long it had waited, and the line with which it gave up.
    counted: Sighting | None = None
    waited_seconds: int = 0
    gave_up: Sighting | None = None
    # The program's own account: the nodes that it waits for, and those that it has.
    awaited: Sighting | None = None
    members: Sighting | None = None
    # From the final configuration that the program printed.
    configured_nodes: Sighting | None = None
    outputs: list[str] = []
    first_step: Sighting | None = None
    last_step: Sighting | None = None
    # By the program's clock, at its last step.
    trained_seconds: int | None = None
    step_seconds: float | None = None
    # The script has returned, and with `completed` it did so after its final step and with no error.
    ended: Sighting | None = None
    completed: bool = False
    # The address of the process whose error the log repeats last.
    raised_at: str | None = None

    @property
    def joined(self) -> int | None:
        """The most nodes that Ray was seen to have."""
        return max((each.number or 0 for each in (self.counted, self.members) if each), default=None)


class Launch(Model):
    """What the job's definition promises, and what its pods' logs show of that."""

    pods: int
    head: str | None = None
    # False when the job's pods could not be listed.
    pods_known: bool = True
    flaws: list[Flaw] = []
    logs: dict[str, StartLog] = {}
    # Pods on the host's network share an address with their neighbours.
    addresses: dict[str, list[str]] = {}
    # For each task that writes output: its mount points, and whether each outlasts the pod.
    mounts: dict[str, dict[str, bool]] = {}

    @property
    def head_log(self) -> StartLog | None:
        return self.logs.get(self.head or "")


class FirstRunCheck(Model):
    name: CheckName
    status: CheckStatus
    finding: Phrase


class PlacedPod(Model):
    pod: str
    node: str | None = None
    node_rank: int | None = None


class FirstRun(Model):
    """What its start showed."""

    checks: list[FirstRunCheck]
    # The first few pods.
    placement: list[PlacedPod] = []
