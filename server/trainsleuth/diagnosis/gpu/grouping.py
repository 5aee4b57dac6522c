"""Sorts captures by node. Sources call one node by its name, its host name, its address or its instance id."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.gpu_evidence import Capture, NodeEvidence

# A command would take a leading hyphen for an option.
_NAME = re.compile(r"[^\s-].{0,252}")
_LISTED = 10


def is_name(text: str | None) -> bool:
    return text is not None and text.isprintable() and _NAME.fullmatch(text) is not None


def by_node(captures: Sequence[Capture], *, by_folder: bool = False) -> list[NodeEvidence]:
    """Captures that name no node are the only node's. Among several, they form a node with no name."""
    names = _names(captures, by_folder)
    groups: dict[str | None, list[Capture]] = defaultdict(list)
    for capture, name in zip(captures, names, strict=True):
        groups[name].append(capture)
    named = [name for name in groups if name]
    if len(named) <= 1:
        return [NodeEvidence(named[0] if named else None, list(captures))]
    owners = {card.uuid: name for name in named for each in groups[name] for card in each.cards if card.uuid}
    for capture in groups.pop(None, []):
        uuids = (card.uuid for card in (*capture.cards, *(each.card for each in capture.messages)))
        owner = next((owners[uuid] for uuid in uuids if uuid in owners), None)
        if owner or capture.messages or capture.readings:
            groups[owner].append(capture)
    return [NodeEvidence(name, each) for name, each in groups.items()]


def of_node(captures: Sequence[Capture], name: str) -> NodeEvidence:
    """With what names no node. Raises `TrainsleuthError` if the captures are plainly of other nodes."""
    groups = by_node(captures)
    own = [each for each in groups if name == each.name or any(name in (c.node, *c.aliases) for c in each.captures)]
    others = [each for each in groups if each.name and each not in own]
    if not own and (len(others) > 1 or any(c.is_node_name and c.node for each in others for c in each.captures)):
        listed = ", ".join(each.name or "" for each in others[:_LISTED])
        raise TrainsleuthError("gpu_other_nodes", node=name, others=listed)
    chosen = [*own, *(each for each in groups if each.name is None)] if own else groups
    is_known = any(capture.kind == "node" for each in own for capture in each.captures)
    return NodeEvidence(own[0].name if is_known else name, [capture for each in chosen for capture in each.captures])


def _names(captures: Sequence[Capture], by_folder: bool) -> list[str | None]:
    listed = [each for each in captures if each.kind == "node" and each.node]
    shared = Counter(alias for each in listed for alias in _spellings(each))
    known = {alias: each.node for each in listed for alias in _spellings(each) if shared[alias] == 1}
    known |= {each.node: each.node for each in captures if each.is_node_name and each.node and each.node not in known}
    names = [next((known[a] for a in _spellings(each) if a in known), each.node) for each in captures]
    if by_folder:
        folders = (each.source.rpartition("/")[0].rpartition("/")[2] or None for each in captures)
        names = [
            n if n in known else known.get(folder or "", folder) or n for n, folder in zip(names, folders, strict=True)
        ]
        return [name if is_name(name) else None for name in names]
    # An exporter's container or an instance id is another name for the one node, unless its kind of source has several.
    hosts: dict[str, set[str]] = defaultdict(set)
    for capture, name in zip(captures, names, strict=True):
        hosts[capture.kind] |= {name} if name else set()
    distinct = {*known.values(), *(name for each in hosts.values() if len(each) > 1 for name in each)}
    if len(distinct) <= 1:
        ranked = sorted(
            zip(captures, names, strict=True), key=lambda pair: pair[0].kind in ("dcgm", "alerts", "cloud_events")
        )
        only = next(iter(distinct), None) or next((name for _, name in ranked if name), None)
        names = [only] * len(names)
    return [name if is_name(name) else None for name in names]


def _spellings(capture: Capture) -> list[str]:
    """A host name is often the node's name without its domain."""
    names = [name for name in (capture.node, *capture.aliases) if name]
    short = [name.partition(".")[0] for name in names[:1] if not name[0].isdigit()]
    return list(dict.fromkeys([*names, *short]))
