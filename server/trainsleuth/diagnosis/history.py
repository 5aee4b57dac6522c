"""Whether other jobs blame the same node."""

from collections.abc import Sequence

from trainsleuth.catalog.cause import load_causes
from trainsleuth.model.job import Job
from trainsleuth.model.verdict import NodeHistory, Verdict

_IN_A_NODE = ("network.fabric", "system.node_lost", "runtime.straggler")
_LAYERS_OF_A_NODE = ("hardware", "driver")


def lies_in_a_node(cause: str) -> bool:
    return cause in _IN_A_NODE or load_causes()[cause].layer in _LAYERS_OF_A_NODE


def blamed_node(verdict: Verdict) -> str | None:
    """The culprit's node, if the cause lies in the node and not in the program that ran there."""
    is_blamed = lies_in_a_node(verdict.cause) and verdict.basis != "symptom"
    return verdict.culprit.node if is_blamed and verdict.culprit else None


def ran_on(job: Job, node: str) -> bool:
    pods = (run for pod in job.pods for run in (pod, *pod.earlier))
    return any(each.node == node for each in pods) or any(each.node == node for each in job.restarts.records)


def blames(verdict: Verdict, node: str) -> bool:
    """An attempt that the node ended counts, even if the job then went on elsewhere."""
    earlier = (each for each in verdict.attempts if each.node == node)
    return blamed_node(verdict) == node or any(lies_in_a_node(each.cause) for each in earlier)


def summarise(node: str, others: Sequence[tuple[Job, Verdict]], not_examined: int, days: int | None) -> NodeHistory:
    """A job that still runs and blames no one says nothing yet."""
    culprit_in = [job.id for job, verdict in others if blames(verdict, node)]
    present = [job for job, _ in others if job.id not in culprit_in and (job.ended or job.has_failed)]
    return NodeHistory(
        node=node,
        culprit_in=culprit_in,
        present_in=[job.id for job in present],
        succeeded=sum(job.phase == "succeeded" for job in present),
        not_examined=not_examined,
        days=days,
    )
