"""What an Xid, a reading or a message means for the node that shows it. The entries are in `gpu/`."""

import re
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

import rtoml

from trainsleuth.catalog.cause import Layer, Text, load_causes
from trainsleuth.catalog.matcher import Match, Matcher
from trainsleuth.catalog.signature import bundled_signatures, compiled
from trainsleuth.model.base import Model

# Both from the least to the most.
Scope = Literal["process", "card", "node"]
Remedy = Literal[
    "program",
    "image",
    "inspect",
    "plugin",
    "cdi",
    "toolkit",
    "cooling",
    "power",
    "reset",
    # A reboot for the sake of one card, as against one that the whole node needs.
    "restart",
    "fabric_manager",
    "cgpu",
    "driver",
    "reboot",
    "node",
    "provider",
    "reseat",
    "repair",
]
WITHOUT_A_DRAIN: tuple[Remedy, ...] = ("program", "image", "inspect", "plugin", "cdi", "toolkit", "node")

_KERNEL_XID = re.compile(r"\b(S?)Xid \([^)]{1,60}\): ([0-9]{1,5})\b")
_EARLIER_XID = re.compile(r"caused by previous ()Xid ([0-9]{1,3})\b")
_SWITCH_ERROR = re.compile(r"NV(S)witch (?:non-)?fatal error ([0-9]{1,5})\b")
_QUOTED_XID = re.compile(
    r"(?:\b|Nvidia|GPU|Gpu)(S?)(?:Xid|XID)"
    r"(?: [Ee]rrors?| codes?|_ERRORS\{.{0,2000}\}|CriticalError\W+True.{0,80}?\{\W)?"
    r"[ =:]*([0-9]{1,5})(?:\b|Error|Warning)"
)
_DENIED = re.compile(r"Error(?:\s+|=| is now: )False|HasNo|[Ii]gnor|[Ss]kip")
_LAYERLESS = ("none", "unknown", "system.node_lost")


class Fault(Model):
    # What selects it. Of the entries that fit, the first applies.
    codes: list[int] = []
    gauge: str | None = None
    at_least: float = 1
    signature: str | None = None
    pattern: str | None = None

    # By default, the title of its cause.
    meaning: Text | None = None
    cause: str = "none"
    layer: Layer | None = None
    # A note needs no action, and an ordinary sign is named only when someone raised an alarm over it.
    severity: Literal["fault", "note", "ordinary"] = "fault"
    scope: Scope = "process"
    remedy: Remedy = "program"
    # Other faults end this way too, so any of them outranks it.
    follows: bool = False
    # The card itself keeps this record, so one reading settles it.
    recorded: bool = False
    # The gauges that show it for as long as it lasts.
    shown_by: list[str] = []
    # A phrase on how vendors differ over it.
    dispute: Literal["ack_reboots", "plugin_ignores"] | None = None

    @property
    def in_layer(self) -> Layer | None:
        return self.layer or (None if self.cause in _LAYERLESS else load_causes()[self.cause].layer)

    def fits(self, text: str) -> bool:
        return self.pattern is None or compiled(self.pattern).search(text) is not None


class Meaning(NamedTuple):
    fault: Fault
    # Such as "Xid 79".
    code: str | None = None
    # The text around which to cut a long line.
    focus: str = ""
    is_symptom: bool = False


@cache
def load_faults(table: Literal["xids", "sxids", "readings", "messages", "alerts", "cloud_events"]) -> list[Fault]:
    text = (files("trainsleuth.catalog") / "gpu" / f"{table}.toml").read_text(encoding="utf-8")
    return [Fault.model_validate(entry) for entry in rtoml.loads(text)["fault"]]


def xid_meaning(code: int, text: str = "", *, switch: bool = False) -> Meaning:
    table = load_faults("sxids" if switch else "xids")
    fault = next(each for each in table if (code in each.codes or not each.codes) and each.fits(text))
    return Meaning(fault, f"{'S' * switch}Xid {code}", "Xid", fault.follows)


@cache
def _by_gauge() -> dict[str | None, Fault]:
    return {each.gauge: each for each in load_faults("readings")}


def gauge_fault(gauge: str) -> Fault | None:
    return _by_gauge().get(gauge)


def line_meaning(text: str, matcher: Matcher, *, of_program: bool = False) -> Meaning | None:
    """None for a line that says nothing about a GPU node. With `of_program`, a program's own errors count too.

    A user's own signature outweighs the tables of codes.
    """
    match = matcher.match(text)
    is_own = match is not None and match.signature.id not in _bundled_ids()
    if not is_own and ("Xid" in text or "XID" in text or "NVSwitch" in text):
        stated = _EARLIER_XID.search(text) or _KERNEL_XID.search(text) or _SWITCH_ERROR.search(text)
        if stated is None and (stated := _QUOTED_XID.search(text)) and _DENIED.search(text):
            return None
        if stated and int(stated[2]):
            return xid_meaning(int(stated[2]), text, switch=bool(stated[1]))
    if match is None:
        return None
    cause = match.signature.cause or ""
    if of_program and match.signature.role == "origin" and cause.startswith("runtime."):
        return Meaning(Fault(cause=cause), focus=match.anchor)
    return _matched_meaning(match, text)


def _matched_meaning(match: Match, text: str) -> Meaning | None:
    signature = match.signature
    own = (each for each in load_faults("messages") if each.signature == signature.id and each.fits(text))
    if fault := next(own, None):
        return Meaning(fault, None, match.anchor, fault.follows)
    fault = cause_fault(signature.cause, text) if signature.cause and signature.role != "noise" else None
    return Meaning(fault, None, match.anchor, signature.role == "symptom") if fault else None


def cause_fault(cause: str, text: str) -> Fault | None:
    """For a cause that can lie in a node."""
    entries = (each for each in load_faults("messages") if each.signature is None and each.cause == cause)
    return next((each for each in entries if each.fits(text)), None)


def first_fitting(table: Literal["alerts", "cloud_events"], text: str) -> Meaning | None:
    return next((Meaning(each, is_symptom=each.follows) for each in load_faults(table) if each.fits(text)), None)


@cache
def _bundled_ids() -> frozenset[str]:
    return frozenset(each.id for each in bundled_signatures())
