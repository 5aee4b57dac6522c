"""Reads which collective a rank says it was in, from PyTorch's watchdog and debug messages."""

import re

from trainsleuth.logs.digest import Collective
from trainsleuth.logs.lines import Line
from trainsleuth.logs.quoting import quote

ANCHORS = ("worknccl(seqnum", "last enqueued", "is running collective")

# A pattern takes in what follows the operation or size, so that a line cut short is not read as a different one.
_WORK = re.compile(
    r"WorkNCCL\(SeqNum=(?P<sequence>\d{1,15}), OpType=(?P<operation>\w+), (?:NumelIn=(?P<size>\d+),|Time|Tensor)"
)
_FINGERPRINT = re.compile(
    r"Rank (?P<rank>\d{1,7}) is running collective: CollectiveFingerPrint\("
    r"(?:SequenceNumber=(?P<sequence>\d{1,15}),? ?)?"
    r"OpType=(?P<operation>\w+)(?:\)|, TensorShape=(?P<size>\[[^\]]*\]))"
)
_COUNTS = re.compile(r"[Ll]ast enqueued (?:NCCL )?work: (-?\d{1,15}), last completed (?:NCCL )?work: (-?\d{1,15})")
_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\w+)")
# Ranks rightly differ in these.
_UNEVEN = ("SEND", "RECV", "ALLTOALL", "COALESCED")


def note_collective(line: Line, collectives: dict[int, Collective]) -> None:
    """Keeps each rank's first account: later ones describe the teardown."""
    body = line.body
    if "OpType=" not in body and "ast enqueued" not in body:
        return
    work = _FINGERPRINT.search(body) or _WORK.search(body)
    stated = work.groupdict().get("rank") if work else None
    rank = int(stated) if stated else line.stated_rank()
    if rank is None:
        return
    known = collectives.get(rank) or Collective(quote(line, "OpType=" if work else "last enqueued"))
    if work and known.operation is None and not work["operation"].startswith(_UNEVEN):
        sequence = int(work["sequence"]) if work["sequence"] else None
        known = known._replace(sequence=sequence, operation=work["operation"], size=work["size"])
    if (counts := _COUNTS.search(body)) and known.enqueued is None:
        known = known._replace(enqueued=int(counts[1]), completed=int(counts[2]))
    if known.group is None and (group := _GROUP.search(body)):
        known = known._replace(group=group[1])
    collectives[rank] = known
