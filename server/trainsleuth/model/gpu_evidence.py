"""What sources say about a GPU node. A time with no zone is on the node's own clock."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

SourceKind = Literal[
    "kernel_log",
    "fabric_manager",
    "smi",
    "smi_summary",
    "nvlink",
    "lspci",
    "diagnostic",
    "dcgm",
    "alerts",
    "node",
    "node_list",
    "events",
    "pods",
    "cloud_events",
    "container_log",
    "cgpu_log",
    "application",
    "boot_time",
    "other",
]
# Why a message no longer stands, by its own source's account.
Ending = Literal["boot", "recovered", "resolved"]

PCI_ADDRESS = r"\b(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7])?\b"
UUID = r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NAMED_ADDRESS = re.compile(
    r"(?:PCI:|Xid \(|GPU ?|GPU\d+: |nvidia )((?:[0-9a-f]{4}){1,2}:[0-9a-f]{2}:[0-9a-f]{2})\b", re.IGNORECASE
)


class CardId(NamedTuple):
    pci: str | None = None
    uuid: str | None = None
    number: int | None = None

    @classmethod
    def of(cls, pci: str | None = None, uuid: str | None = None, number: str | int | None = None) -> "CardId":
        """From any source's spelling. What is malformed or masked is left out, so an id is safe in a command."""
        digits = re.fullmatch(r"[0-9]{1,3}", str(number))
        is_uuid = uuid and re.fullmatch(UUID, uuid, re.IGNORECASE) and uuid[4:].strip("0-")
        return cls(
            _address(pci or ""), f"GPU-{uuid[4:].lower()}" if uuid and is_uuid else None, digits and int(digits[0])
        )

    @classmethod
    def within(cls, text: str) -> "CardId":
        """The card that a line names. A bare number is left out: the kernel and each container count differently."""
        address, uuid = _NAMED_ADDRESS.search(text), re.search(UUID, text, re.IGNORECASE)
        return cls.of(address and address[1], uuid and uuid[0])


def _address(text: str) -> str | None:
    if not re.fullmatch(PCI_ADDRESS, text, re.IGNORECASE):
        return None
    *domain, bus, device = text.lower().partition(".")[0].split(":")
    return f"{int(domain[0], 16) if domain else 0:04x}:{bus}:{device}"


class Reading(NamedTuple):
    """One figure of one card. `catalog/gpu/readings.toml` lists the gauges; a flag reads 1 or 0."""

    card: CardId
    gauge: str
    value: float
    text: str
    line: int | None = None


@dataclass
class Message:
    """A line, event, condition or alert, folded over its repeats."""

    text: str
    line: int | None = None
    first: datetime | None = None
    last: datetime | None = None
    card: CardId = field(default_factory=CardId)
    count: int = 1
    # A condition or alert that was still in force when it was read.
    holds: bool = False
    ended: Ending | None = None
    # The cause id that it states by itself, and whether only as a symptom.
    cause: str | None = None
    is_symptom: bool = False


@dataclass
class NodeState:
    """How the cluster sees the node."""

    cordoned: bool = False
    ready: bool | None = None
    # Its GPUs, by the device plugin's count; those of them that pods can have; and the cards that its labels state.
    capacity: int | None = None
    allocatable: int | None = None
    installed: int | None = None
    # Cards are divided or replicated, so the capacity is no count of cards.
    divided: bool = False
    uses_cgpu: bool = False
    # Its device plugin takes a list of cards to withhold. None when the provider is not known.
    can_withhold: bool | None = None

    @property
    def withholds(self) -> bool:
        return self.allocatable is not None and self.allocatable < (self.capacity or 0)


@dataclass
class Tenant:
    """A job with pods on the node, or waiting for it."""

    job_id: str
    pods: int = 0
    running: bool = False
    tolerates_cordon: bool = False
    pinned_to_node: bool = False
    pinned_cards: list[CardId] = field(default_factory=list)
    sees_all_cards: bool = False
    elastic: bool = False


@dataclass
class Capture:
    """What one source says about one node."""

    source: str
    kind: SourceKind
    node: str | None = None
    # The name is the cluster's for the node, and not just a host name.
    is_node_name: bool = False
    aliases: tuple[str, ...] = ()
    time: datetime | None = None
    # False when it is cut short or leaves cards out.
    complete: bool = True
    cards: list[CardId] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    # It shows the node's last boot, and when that was.
    has_boot: bool = False
    booted_at: datetime | None = None
    state: NodeState | None = None
    tenants: list[Tenant] | None = None
    # Jobs in namespaces that this server does not show.
    withheld_tenants: int = 0
    # The line that says how many cards there are, where the source lists them all.
    count: Reading | None = None


@dataclass
class NodeEvidence:
    name: str | None
    captures: list[Capture]

    @property
    def state(self) -> NodeState | None:
        return next((each.state for each in reversed(self.captures) if each.state), None)

    def of_kind(self, *kinds: SourceKind) -> list[Capture]:
        return [each for each in self.captures if each.kind in kinds]
