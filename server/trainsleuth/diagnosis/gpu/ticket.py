"""What a tenant hands to whoever runs the node."""

import json
import shlex
from datetime import datetime

from trainsleuth.diagnosis.gpu.cards import card_name
from trainsleuth.diagnosis.gpu.commands import argument
from trainsleuth.diagnosis.gpu.examination import Examination
from trainsleuth.logs.quoting import cut
from trainsleuth.model.base import Phrase
from trainsleuth.model.gpu import Ticket

_LINE_CHARS = 240
_NAMED_CARDS = 8


def write_ticket(
    examination: Examination, job: str | None, platform: str | None, failed_at: datetime | None = None
) -> Ticket | None:
    """`failed_at` stands in for a time that the evidence lacks, or gives without a zone."""
    lead = examination.lead
    if lead is None or (examination.isolation == "none" and lead.layer != "hardware"):
        return None
    agreeing = [sign for sign in examination.standing if sign.fault.cause == lead.fault.cause]
    cards = [card for card in examination.faulty_cards if any(sign.card == card for sign in agreeing)]
    # A reading is taken some time after the fault.
    dated = [sign for sign in agreeing if sign.message or not failed_at]
    times = [time for time in (*(sign.first for sign in dated), failed_at) if time]
    time = next((each for each in times if each.tzinfo), times[0] if times else None)
    names = [card_name(card) for card in cards[:_NAMED_CARDS]]
    if len(cards) == 1 and cards[0].uuid and cards[0].uuid not in names:
        names.append(cards[0].uuid)
    second = [sign for sign in agreeing if sign.witness != lead.witness][:1]
    return Ticket(
        job=job,
        node=examination.evidence.name,
        card=", ".join(names) or None,
        time=time.isoformat(timespec="seconds") if time else None,
        zone_known=bool(time and time.tzinfo),
        fault=lead.what,
        evidence=[cut(sign.cite().text, _LINE_CHARS, sign.meaning.focus) for sign in (lead, *second)],
        avoid=_avoid(examination.evidence.name, platform),
    )


def _avoid(node: str | None, platform: str | None) -> Phrase:
    name = argument(node, "NODE")
    affinity = f"matchFields: [{{key: metadata.name, operator: NotIn, values: [{json.dumps(name)}]}}]"
    exclusion = shlex.join(["sbatch", f"--exclude={name}"])
    return Phrase(
        "gpu.avoid", platform=platform and platform.lower(), node=node, affinity=affinity, exclusion=exclusion
    )
