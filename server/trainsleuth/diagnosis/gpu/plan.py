"""The steps that isolate a fault, recover from it and lift the isolation."""

from trainsleuth.catalog.gpu_faults import WITHOUT_A_DRAIN, Remedy
from trainsleuth.diagnosis.gpu.commands import KERNEL_LOG, QUERY, WITHHELD_LIST, Commands, selection, withhold
from trainsleuth.diagnosis.gpu.dismissal import is_before
from trainsleuth.diagnosis.gpu.examination import Examination
from trainsleuth.diagnosis.gpu.layers import ERRORS, READINGS, telling
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.gpu import AffectedJob, Lift, LiftCondition, Step
from trainsleuth.model.gpu_evidence import NodeState, Tenant

_RESTART_PLUGIN = "crictl stop $(crictl ps -q --name device-plugin)"
_COMMANDS: dict[Remedy, str] = {
    "inspect": f"{QUERY}; {KERNEL_LOG} | grep -E 'NVRM|SXid'",
    "plugin": _RESTART_PLUGIN,
    "cdi": "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
    "toolkit": "nvidia-ctk runtime configure --runtime=containerd --set-as-default && systemctl restart containerd",
    "fabric_manager": "systemctl restart nvidia-fabricmanager",
    "driver": "systemctl reboot",
    "restart": "systemctl reboot",
    "reboot": "systemctl reboot",
    "node": "journalctl -u kubelet -n 200; journalctl -k -b -1 -n 200",
}
# A remedy that another one includes, or makes pointless.
_INCLUDED_IN: dict[Remedy, tuple[Remedy, ...]] = {
    "reset": ("restart", "reboot", "driver", "provider", "reseat", "repair"),
    "restart": ("reboot", "driver", "provider", "reseat", "repair"),
    "reboot": ("driver", "provider", "reseat", "repair"),
}
_MOST_REMEDIES = 3
_CORDONS = ("gpu.step.cordon", "gpu.step.cordoned", "gpu.step.cordon_for_card")
# The condition for lifting that a witness speaks to.
_CONDITIONS = dict.fromkeys(("smi", "dcgm", "lspci", "diagnostic"), "cards")
_CONDITIONS |= dict.fromkeys(("kernel_log", "fabric_manager"), "kernel_log")
# Gaps behind which no fault can hide.
_NO_LOSS = ("no_prometheus", "gpu_no_metrics", "empty_file", "gpu_unrecognised")


def _step(key: str, command: str | None = None, *, disruptive: bool = False, **values: object) -> Step:
    return Step(what=Phrase(f"gpu.step.{key}", **values), command=command, disruptive=disruptive)


def isolate(examination: Examination, commands: Commands) -> tuple[Step, ...]:
    state, cordon = examination.evidence.state or NodeState(), commands.kubectl("cordon", "{node}")
    if examination.isolation == "none":
        return ()
    if state.cordoned:
        return (_step("cordoned"),)
    if examination.isolation == "node":
        return (_step("cordon", cordon),)
    cards = [sign.card for sign in examination.own if sign.card and sign.fault.scope == "card"]
    if state.withholds or not cards:
        return (_step("withheld"),)
    if state.can_withhold is False:
        return (_step("cordon_for_card", cordon),)
    withholding = _step("withhold", withhold(cards[0]))
    return (withholding,) if state.can_withhold else (withholding, _step("cordon_for_card", cordon))


def affected_jobs(examination: Examination) -> list[AffectedJob] | None:
    """Those that must be told something come first."""
    listings = [each.tenants for each in examination.evidence.captures if each.tenants is not None]
    if not listings:
        return None
    tenants = {tenant.job_id: tenant for listing in listings for tenant in listing}
    jobs = [_affected(tenant, examination) for tenant in tenants.values()] if examination.isolation != "none" else []
    return sorted(jobs, key=lambda job: (not (job.tolerates_cordon or job.pinned_to), not job.running, job.job_id))


def _affected(tenant: Tenant, examination: Examination) -> AffectedJob:
    faulty = examination.faulty_cards
    holds_card = any(examination.cards.whole(card) in faulty for card in tenant.pinned_cards)
    return AffectedJob(
        job_id=tenant.job_id,
        pods=tenant.pods,
        running=tenant.running,
        tolerates_cordon=tenant.tolerates_cordon,
        pinned_to="card"
        if holds_card or (faulty and tenant.sees_all_cards)
        else "node"
        if tenant.pinned_to_node
        else None,
        elastic=tenant.elastic,
        must_checkpoint=tenant.running and examination.drain,
    )


def remedy_steps(examination: Examination) -> list[Step]:
    wanted = examination.remedies
    remedies = [each for each in wanted if not any(other in wanted for other in _INCLUDED_IN.get(each, ()))]
    remedies = [each for each in remedies if each not in ("program", "inspect")] or remedies
    is_memory = examination.lead is not None and examination.lead.fault.cause == "hardware.gpu_memory"
    commands = _COMMANDS | {"reset": f"nvidia-smi --gpu-reset{selection(examination.faulty_cards)}"}
    steps = [
        _step(each, commands.get(each), disruptive=each not in WITHOUT_A_DRAIN, is_memory=is_memory)
        for each in remedies[:_MOST_REMEDIES]
    ]
    # The plugin never takes back a card that it has marked as unhealthy.
    has_withheld = remedies == ["program"] and any(each.fault.scope == "card" for each in examination.standing)
    needs_plugin = "plugin" not in remedies and ("toolkit" in remedies or has_withheld)
    return [*steps, _step("plugin", _RESTART_PLUGIN)] if needs_plugin else steps


def recover(examination: Examination, commands: Commands, jobs: list[AffectedJob] | None) -> tuple[Step, ...]:
    if not examination.drain:
        return tuple(remedy_steps(examination))
    steps = [_step("bug_report", "nvidia-bug-report.sh")]
    if not any(step.what.key in _CORDONS for step in isolate(examination, commands)):
        # New pods would land on the other cards while the checkpoints are saved.
        steps.append(_step("cordon", commands.kubectl("cordon", "{node}")))
    saving = [job.job_id for job in jobs or [] if job.must_checkpoint]
    has_unseen = any(each.withheld_tenants for each in examination.evidence.captures)
    if jobs is None or has_unseen:
        listing = commands.kubectl("get", "pods", "-A", "--field-selector", "spec.nodeName={node}")
        steps.append(_step("checkpoint_any", listing))
    elif saving:
        steps.append(_step("checkpoint", count=len(saving)))
    drain = commands.kubectl("drain", "{node}", "--ignore-daemonsets", "--delete-emptydir-data")
    steps += [_step("drain", drain, disruptive=True), *remedy_steps(examination)]
    if any(sign.layer in ("hardware", "driver") for sign in examination.own):
        steps.append(_step("diagnostic", "dcgmi diag -r 3"))
    return tuple(steps)


def lift(examination: Examination, commands: Commands, gaps: list[Gap]) -> Lift | None:
    """None for a fault that isolates nothing and whose cause is not known."""
    state, is_isolated = examination.evidence.state, examination.isolation != "none"
    if not is_isolated and any(sign.fault.cause == "unknown" for sign in examination.standing):
        return None
    tests = _lift_tests(examination, gaps)
    met = False if False in tests.values() else None if None in tests.values() else True
    if is_isolated:
        is_listed = examination.isolation == "gpu" and (state is None or state.can_withhold is not False)
    else:
        is_listed = state is None or state.withholds
    steps = [_step("release", path=WITHHELD_LIST)] if is_listed else []
    if is_isolated or state is None or state.cordoned:
        steps.append(_step("uncordon", commands.kubectl("uncordon", "{node}")))
    conditions = tuple(LiftCondition(what=Phrase(f"gpu.lift.{name}"), met=each) for name, each in tests.items())
    return Lift(met=met, conditions=conditions, steps=tuple(steps))


def _lift_tests(examination: Examination, gaps: list[Gap]) -> dict[str, bool | None]:
    blocking = [sign for sign in examination.standing if sign.fault.scope != "process"]
    if blocking:
        # What was read before the repair shows nothing about the node after it.
        unmet = {_CONDITIONS.get(sign.witness) if sign.layer != "container" else None for sign in blocking}
        return {name: False if name in unmet else None for name in ("cards", "kernel_log")} | {
            "others": False if None in unmet else None
        }
    return {
        "cards": _shows_every_card_now(examination) or None,
        "kernel_log": bool(telling(examination.evidence, ERRORS)) or None,
        "others": all(gap.kind in _NO_LOSS for gap in gaps) or None,
    }


def _shows_every_card_now(examination: Examination) -> bool:
    evidence = examination.evidence
    if any(sign.fault.gauge in ("odd_count", "part_listed") for sign in examination.signs):
        return False
    since = [*(each.booted_at for each in evidence.captures), *(sign.last for sign in examination.dismissed)]
    return any(not any(is_before(each.time, time) for time in since) for each in telling(evidence, READINGS))
