"""Weighs what the nodes report against what the pods on them showed."""

from datetime import timedelta

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.diagnosis.messages import classify
from trainsleuth.model.base import Phrase
from trainsleuth.model.telemetry import NodeSign
from trainsleuth.model.verdict import Culprit

_NODES = 32
# A node is marked some time after its pods fail, and ranks wait out a collective's timeout after the fault.
_NOTICED_WITHIN = timedelta(minutes=5)
_FELT_WITHIN = timedelta(minutes=35)
# A reclaimed node is also reported as lost.
_DEPARTURES = ("resource.spot_reclaimed", "system.node_lost")
_FOLLOW_A_DEPARTURE = (
    "resource.evicted",
    "system.node_lost",
    "network.rendezvous",
    "network.fabric",
    "runtime.stalled",
)
_FOLLOW_A_GPU_FAULT = (
    *_FOLLOW_A_DEPARTURE,
    *("runtime.cuda_error", "runtime.native_crash", "system.gpu_container", "system.gpu_driver"),
)


def want_nodes(dossier: Dossier, conclusion: Conclusion | None = None) -> list[Want]:
    if "nodes" not in dossier.job.supplies:
        return []
    return [Want("node", node=node) for node in _suspects(dossier, conclusion)]


def _suspects(dossier: Dossier, conclusion: Conclusion | None) -> list[str]:
    """The culprit's node if the fault is known to have started there, and otherwise the job's, the likeliest first."""
    nodes = _nodes_by_pod(dossier)
    if conclusion and conclusion.is_origin and (own := _culprits_node(dossier, conclusion)):
        return [own]
    unread = {want.pod for want in dossier.gaps if want.kind == "logs"}

    def suspicion(name: str) -> tuple[bool, float]:
        pod = dossier.pods.get(name)
        return pod is not None and name not in unread, ((pod and pod.finished_at) or dossier.now).timestamp()

    return list(dict.fromkeys(nodes[pod] for pod in sorted(nodes, key=suspicion)))[:_NODES]


def _nodes_by_pod(dossier: Dossier) -> dict[str, str]:
    """Events remember where a deleted pod ran."""
    gone = dossier.job_events.items if dossier.job_events and dossier.job.has_failed else []
    return {event.pod: event.node for event in gone if event.pod and event.node} | {
        pod.id: pod.node for pod in dossier.job.pods if pod.node
    }


def _culprits_node(dossier: Dossier, conclusion: Conclusion) -> str | None:
    pod = conclusion.culprit.pod if conclusion.culprit else None
    return None if pod in dossier.pods and dossier.pods[pod].relays else _nodes_by_pod(dossier).get(pod or "")


def node_fault(dossier: Dossier, nodes: list[str] | None = None) -> Conclusion | None:
    """The deepest fault that one of the nodes reported while it mattered."""
    faults = [
        (cause, node, sign)
        for node in (sorted(dossier.nodes) if nodes is None else nodes)
        for sign in (dossier.nodes[node].signs if node in dossier.nodes else [])
        if (cause := _cause_of(dossier, sign)) and _is_timely(dossier, node, sign, cause)
    ]
    if not faults:
        return None

    def precedence(fault: tuple[str, str, NodeSign]) -> tuple[int, bool, bool, bool]:
        cause = load_causes()[fault[0]]
        return LAYERS.index(cause.layer), cause.yields, fault[0] == "system.node_lost", not fault[2].holds

    cause, node, sign = min(faults, key=precedence)
    pods = [pod for pod, each in _nodes_by_pod(dossier).items() if each == node]
    culprit = Culprit(pod=pods[0] if len(pods) == 1 else None, node=node)
    return Conclusion(cause, "direct", [cite_text(f"node {node}", sign.message, leading=True)], culprit)


def timely_signs(dossier: Dossier, node: str) -> list[NodeSign]:
    """What the node reported while it mattered to the job."""
    signs = dossier.nodes[node].signs if node in dossier.nodes else []
    return [sign for sign in signs if _is_timely(dossier, node, sign, _cause_of(dossier, sign))]


def _cause_of(dossier: Dossier, sign: NodeSign) -> str | None:
    match = None if sign.cause else classify(dossier.matcher, sign.message)
    cause = match.signature.cause if match and match.signature.role == "origin" else sign.cause
    return cause if cause and (cause in _DEPARTURES or load_causes()[cause].layer in ("hardware", "driver")) else None


def _is_timely(dossier: Dossier, node: str, sign: NodeSign, cause: str | None) -> bool:
    job = dossier.job
    if sign.time is None:
        return sign.holds and not job.ended
    pods = [pod for pod in job.pods if pod.node == node]
    end = min(filter(None, (pod.finished_at for pod in pods)), default=job.finished_at or dossier.now)
    if sign.holds:
        return sign.time <= end + _NOTICED_WITHIN
    if cause == "system.node_lost" and not job.has_failed:
        return False
    start = min(filter(None, (pod.started_at or pod.created_at for pod in pods)), default=job.created_at or end)
    return max(start, end - _FELT_WITHIN) <= sign.time <= end + _NOTICED_WITHIN


def beneath(dossier: Dossier, conclusion: Conclusion) -> Conclusion:
    """The node's fault, if `conclusion` is how such a fault shows from above. Otherwise it is only noted."""
    fault = node_fault(dossier, _suspects(dossier, conclusion)) if dossier.nodes else None
    if fault is None or fault.culprit is None:
        return conclusion
    if fault.cause == conclusion.cause:
        conclusion.evidence = [*conclusion.evidence[:2], *fault.evidence, *conclusion.evidence[2:]]
        conclusion.culprit = conclusion.culprit or fault.culprit
        return conclusion
    effects = _FOLLOW_A_DEPARTURE if fault.cause in _DEPARTURES else _FOLLOW_A_GPU_FAULT
    if fault.cause == "hardware.gpu_throttled" or (conclusion.is_origin and conclusion.cause not in effects):
        conclusion.notes.append(Phrase("note.node_also", node=fault.culprit.node, cause=fault.cause))
        return conclusion
    if fault.culprit.node == _culprits_node(dossier, conclusion) and conclusion.culprit:
        fault.culprit = conclusion.culprit.model_copy(update={"node": fault.culprit.node})
    elif fault.cause not in _DEPARTURES:
        fault.basis = "inferred"
    if conclusion.is_origin:
        fault.notes.append(Phrase("note.node_beneath", node=fault.culprit.node, cause=conclusion.cause))
    fault.evidence += conclusion.evidence[:2]
    return fault
