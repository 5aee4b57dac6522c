"""Whether other jobs blame the same node."""

from collections.abc import Sequence

from trainsleuth.catalog.cause import load_causes
from trainsleuth.model.job import Job
from trainsleuth.model.verdict import NodeHistory, Verdict

_IN_A_NODE = ("network.fabric", "system.node_lost", "runtime.straggler")
_LAYERS_OF_A_NODE = ("hardware", "driver")


def lies_in_a_node(cause: str) -> bool:
    return cause in _IN_A_NODE or load_causes()[cause].layer in _LAYERS_OF_A_NODE


def blamed_nodes(verdict: Verdict) -> list[str]:
    """The nodes in which a cause lies, and not in the program that ran there: the culprit's, then earlier attempts'."""
    is_blamed = lies_in_a_node(verdict.cause) and verdict.basis != "symptom"
    latest = verdict.culprit.node if is_blamed and verdict.culprit else None
    earlier = (each.node for each in verdict.attempts[:-1] if lies_in_a_node(each.cause))
    return [node for node in (latest, *earlier) if node]


def ran_on(job: Job, node: str) -> bool:
    pods = (run for pod in job.pods for run in (pod, *pod.earlier))
    return any(each.node == node for each in pods) or any(each.node == node for each in job.restarts.records)


def summarise(node: str, others: Sequence[tuple[Job, Verdict]], not_examined: int, days: int | None) -> NodeHistory:
    """A job that still runs and blames no one says nothing yet."""
    culprit_in = [job.id for job, verdict in others if node in blamed_nodes(verdict)]
    present = [job for job, _ in others if job.id not in culprit_in and (job.ended or job.has_failed)]
    return NodeHistory(
        node=node,
        culprit_in=culprit_in,
        present_in=[job.id for job in present],
        succeeded=sum(job.phase == "succeeded" for job in present),
        not_examined=not_examined,
        days=days,
    )
