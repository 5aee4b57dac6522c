"""Asks whether the fault is real."""

from trainsleuth.diagnosis.gpu.commands import KERNEL_LOG, QUERY, selection
from trainsleuth.diagnosis.gpu.dismissal import PREDATES_BOOT, is_before, predates_boot, refuters
from trainsleuth.diagnosis.gpu.examination import Examination
from trainsleuth.diagnosis.gpu.signs import Sign
from trainsleuth.model.base import Phrase
from trainsleuth.model.gpu import Confirmation, Step

_CHECKS = {
    "hardware.gpu_memory": ("memory", QUERY + " -d ECC,ROW_REMAPPER,PAGE_RETIREMENT{cards}"),
    "hardware.gpu_lost": ("lost", "nvidia-smi; lspci -d 10de:"),
    "hardware.nvlink": ("nvlink", "nvidia-smi nvlink -s; nvidia-smi nvlink -e"),
    "hardware.gpu_throttled": ("throttled", QUERY + " -d PERFORMANCE,TEMPERATURE,POWER{cards}"),
    "hardware.pcie": ("pcie", QUERY),
    "system.gpu_driver": ("driver", "timeout 60 " + QUERY),
    "system.gpu_container": ("container", "nvidia-smi -L; nvidia-container-cli info"),
    "system.cgpu": ("cgpu", "lsmod | grep cgpu; cat /proc/cgpu_km/version"),
    "system.node_lost": ("node", "systemctl status kubelet; uptime -s"),
}


def confirm(examination: Examination) -> Confirmation | None:
    """None when nothing raised an alarm."""
    if examination.lead is None:
        return _false_alarm(examination)
    lead, evidence = examination.lead, examination.evidence
    agreeing = [sign for sign in examination.standing if _agrees(lead, sign)]
    witnesses = tuple(dict.fromkeys(sign.witness for sign in agreeing))
    doubters = [
        capture.source
        for capture in refuters(lead, examination.signs, evidence, examination.cards)
        if is_before(capture.time, lead.first) is None
    ]
    proofs = _proofs(examination, agreeing, witnesses)
    reasons = list(
        proofs
        or [Phrase("gpu.why.one_source", witness=witnesses[0], repeated=len(agreeing) > 1 and _is_relayed(agreeing))]
    )
    reasons += [Phrase("gpu.why.disagrees", source=source) for source in doubters[:1]]
    before_boot = predates_boot(lead, evidence)
    if lead.message and not lead.message.holds:
        reasons.append(Phrase("gpu.why.boot", before=before_boot))
    if lead.fault.dispute:
        reasons.append(Phrase(f"gpu.why.{lead.fault.dispute}"))
    return Confirmation(
        outcome="confirmed" if proofs and not doubters and not before_boot else "unconfirmed",
        reasons=tuple(reasons),
        witnesses=witnesses,
        predates_boot=before_boot,
        check=_check(lead),
    )


def _agrees(lead: Sign, sign: Sign) -> bool:
    """That the plugin withholds a card shows only that something is wrong, and an operator can have told it to."""
    return sign.fault.cause == lead.fault.cause and (lead.card is None or sign.card in (None, lead.card))


def _is_relayed(signs: list[Sign]) -> bool:
    return len({sign.capture.kind for sign in signs}) > 1


def _proofs(examination: Examination, agreeing: list[Sign], witnesses: tuple[str, ...]) -> list[Phrase]:
    if agreeing[0].fault.cause == "unknown":
        return []
    readings = [sign for sign in agreeing if sign.message is None and sign.meaning.code is None]
    tests = {
        "agree": len(witnesses) > 1,
        "recorded": any(sign.fault.recorded for sign in readings) and len(witnesses) == 1,
        "came_back": examination.came_back,
        "persists": len({sign.capture.time for sign in readings} - {None}) > 1,
        "provider": witnesses == ("cloud_events",),
    }
    return [Phrase(f"gpu.why.{name}", witnesses=witnesses) for name, holds in tests.items() if holds]


def _false_alarm(examination: Examination) -> Confirmation | None:
    if examination.dismissed:
        sign = examination.dismissed[0]
        assert sign.dismissal is not None
        is_old = sign.dismissal.key == PREDATES_BOOT
        return Confirmation(
            outcome="false_alarm", reasons=(sign.dismissal,), predates_boot=is_old or None, check=_check(sign)
        )
    if alarm(examination):
        return Confirmation(outcome="false_alarm", reasons=(Phrase("gpu.why.harmless"),))
    return None


def alarm(examination: Examination) -> Sign | None:
    """What raised a false alarm."""
    alerts = (sign for sign in examination.signs if sign.capture.kind == "alerts")
    return next(iter(examination.dismissed), None) or next(alerts, None)


def _check(sign: Sign) -> Step:
    if sign.capture.kind == "cloud_events":
        command = "aliyun ecs DescribeInstanceHistoryEvents --RegionId REGION --InstanceId INSTANCE"
        return Step(what=Phrase("gpu.check.provider"), command=command)
    if sign.layer == "application" or sign.fault.remedy == "image":
        return Step(what=Phrase("gpu.check.program"))
    name, command = _CHECKS.get(sign.fault.cause, ("other", f"{QUERY}; {KERNEL_LOG} | grep -E 'NVRM|SXid'"))
    return Step(
        what=Phrase(f"gpu.check.{name}"), command=command.format(cards=selection([sign.card] if sign.card else []))
    )
