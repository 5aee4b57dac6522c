"""Asks whether the fault is real."""

import shlex

from trainsleuth.diagnosis.gpu.commands import KERNEL_LOG, QUERY, selection
from trainsleuth.diagnosis.gpu.dismissal import PREDATES_BOOT, Refuters, is_before, predates_boot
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
    lead, evidence, agreeing = examination.lead, examination.evidence, examination.agreeing
    # Text of unknown origin, such as a colleague's summary, can be a copy of any other source.
    witnesses = tuple(dict.fromkeys(sign.witness for sign in agreeing if sign.witness != "other")) or ("other",)
    doubters = [
        capture
        for capture in Refuters(examination.signs, evidence, examination.cards).of(lead)
        if is_before(capture.time, lead.first) is None
    ]
    proofs = _proofs(examination, agreeing, witnesses)
    is_relayed = len({sign.capture.kind for sign in agreeing}) > 1
    reasons = list(proofs or [Phrase("gpu.why.one_source", witness=lead.capture.kind, repeated=is_relayed)])
    for each in doubters[:1]:
        reasons.append(Phrase("gpu.why.disagrees", source=each.source, lacks_zone=bool(each.time and lead.first)))
    before_boot = predates_boot(lead, evidence)
    is_old = all(predates_boot(sign, evidence) for sign in agreeing)
    if lead.message and not lead.message.holds and (is_old or not before_boot):
        reasons.append(Phrase("gpu.why.boot", before=before_boot))
    if lead.fault.dispute:
        reasons.append(Phrase(f"gpu.why.{lead.fault.dispute}"))
    return Confirmation(
        outcome="confirmed" if proofs and not doubters and not is_old else "unconfirmed",
        reasons=tuple(reasons),
        witnesses=witnesses,
        predates_boot=before_boot,
        check=_check(lead),
    )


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
        instance = shlex.quote(sign.capture.node or "INSTANCE")
        command = f"aliyun ecs DescribeInstanceHistoryEvents --RegionId REGION --InstanceId {instance}"
        return Step(what=Phrase("gpu.check.provider"), command=command)
    if sign.layer == "application" or sign.fault.remedy == "image":
        return Step(what=Phrase("gpu.check.program"))
    name, command = _CHECKS.get(sign.fault.cause, ("other", f"{QUERY}; {KERNEL_LOG} | grep -E 'NVRM|SXid'"))
    return Step(
        what=Phrase(f"gpu.check.{name}"), command=command.format(cards=selection([sign.card] if sign.card else []))
    )
