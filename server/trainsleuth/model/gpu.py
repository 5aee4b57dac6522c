"""A GPU node's fault, and what is to be done about it.

What must be given whole, such as the steps of a plan, is a tuple: only lists are cut to make a verdict fit.
"""

from typing import Literal

from trainsleuth.model.base import Model, Phrase

Layer = Literal["hardware", "driver", "container", "cgpu", "application"]
Isolation = Literal["none", "gpu", "node"]
Outcome = Literal["confirmed", "unconfirmed", "false_alarm"]
# `explained`: its errors follow from a lower layer's fault. `partly_checked`: what was read cannot show every fault.
LayerState = Literal["fault", "explained", "no_fault", "partly_checked", "not_checked", "not_used"]


class Card(Model):
    index: int | None = None
    pci: str | None = None
    uuid: str | None = None


class Finding(Model):
    """One kind of sign, on however many cards."""

    what: Phrase
    cause: str
    layer: Layer | None = None
    # `dismissed`: it predates the last boot, or later evidence shows it gone. `note`: it needs no action.
    standing: Literal["fault", "explained", "dismissed", "note"]
    cards: list[str] = []


class LayerCheck(Model):
    layer: Layer
    state: LayerState
    # The command that collects what is missing.
    collect: str | None = None


class Step(Model):
    what: Phrase
    command: str | None = None
    disruptive: bool = False


class AffectedJob(Model):
    job_id: str
    pods: int
    running: bool
    tolerates_cordon: bool = False
    pinned_to: Literal["node", "card"] | None = None
    elastic: bool = False
    must_checkpoint: bool = False


class Confirmation(Model):
    outcome: Outcome
    reasons: tuple[Phrase, ...]
    # The independent sources that show the fault.
    witnesses: tuple[str, ...] = ()
    predates_boot: bool | None = None
    # What would rule out a false alarm.
    check: Step | None = None


class LiftCondition(Model):
    what: Phrase
    # None when the evidence does not show it either way.
    met: bool | None


class Lift(Model):
    met: bool | None
    conditions: tuple[LiftCondition, ...]
    steps: tuple[Step, ...] = ()


class Ticket(Model):
    """For a tenant to hand to whoever runs the node."""

    job: str | None = None
    pod: str | None = None
    node: str | None = None
    card: str | None = None
    # ISO 8601. It has no offset where the source gives no zone.
    time: str | None = None
    zone_known: bool = False
    fault: Phrase
    evidence: list[str] = []
    avoid: Phrase


class GpuNodeFindings(Model):
    """In a job's verdict, the plan's steps are left out."""

    node: str | None = None
    # The faulty ones.
    cards: list[Card] = []
    # The fault is one card's, and the node is isolated because no source says which.
    card_unknown: bool = False
    cards_seen: int = 0
    findings: list[Finding] = []
    layers: tuple[LayerCheck, ...] = ()
    isolate: tuple[Step, ...] = ()
    # None when the node's pods were not read.
    jobs: list[AffectedJob] | None = None
    # With those that are not listed, for want of room or because this server does not show their namespaces.
    job_count: int = 0
    confirmation: Confirmation | None = None
    recover: tuple[Step, ...] = ()
    lift: Lift | None = None
    ticket: Ticket | None = None


class NodeRow(Model):
    """One node of an inspection."""

    node: str | None
    cause: str
    what: Phrase
    layer: Layer | None
    isolation: Isolation
    drain: bool
    outcome: Outcome | None
    cordoned: bool


class Inspection(Model):
    total: int
    faulty: int
    # The rest of the faulty ones have a fault that is confined to a program.
    to_isolate: int
    by_cause: dict[str, int]
    cordoned: int
    # Nodes with no fault whose cards no source describes.
    hardware_not_checked: int
    # The worst of the `to_report` nodes that have a fault or a note, or are cordoned.
    nodes: list[NodeRow]
    to_report: int = 0
