"""Why a job waits, or waited, in the queue."""

from collections import Counter

from trainsleuth.diagnosis import capacity
from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Assessment, Dossier, Want
from trainsleuth.diagnosis.messages import cause_in_queue_events, stated_reason
from trainsleuth.diagnosis.timeline import timeline, waited_seconds
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job
from trainsleuth.model.queue import QueueFacts, SchedulerView
from trainsleuth.model.verdict import Demand, QueueFindings, UnavailableNodes

_HOLDERS = 3
_NODE_GROUPS = 6
_EXAMPLES = 3


def diagnose_queue(dossier: Dossier) -> Assessment:
    job, facts = dossier.job, dossier.quota or QueueFacts()
    findings = _findings(dossier, facts)
    conclusion = _conclude(dossier, facts, findings)
    if findings.diagnosis_api:
        conclusion.steps = []
    elif conclusion.cause == "unknown":
        conclusion.steps = [Phrase("step.ask_again" if findings.state == "waiting" else "step.ask_while_queued")]
    verdict = dossier.verdict(conclusion, scenario="queue", stage="queue", timeline=timeline(job), queue=findings)
    return Assessment(verdict, [Want("job_events"), Want("quota")] if job.has_quota else [Want("job_events")])


def _findings(dossier: Dossier, facts: QueueFacts) -> QueueFindings:
    job, scheduler, quota = dossier.job, facts.scheduler or SchedulerView(), facts.quota
    waiting = job.phase == "queued"
    too_large = capacity.exceeds_limits(job, facts)
    holders = sorted(facts.holders or [], key=lambda holder: (-(holder.used.gpu or 0), -(holder.used.cpu or 0)))
    groups = sorted(scheduler.unavailable, key=lambda group: -len(group.nodes))
    return QueueFindings(
        quota_id=job.pool_id,
        waited_seconds=waited_seconds(job, dossier.now),
        state="waiting" if waiting else "ran" if job.scheduled_at or job.running_at or not job.ended else "never_ran",
        stopped=job.phase == "stopped",
        demand=[
            Demand(role=role.name, pods=role.pods, per_pod=role.per_pod, instance_type=role.instance_type)
            for role in job.roles
            if role.pods
        ],
        total_gpus=job.demand("gpu"),
        diagnosis_api=facts.scheduler_gap or dossier.gaps.get(Want("quota")),
        checks=[capacity.check_result(job, check) for check in scheduler.checks],
        can_ever_fit=False
        if capacity.outgrows_nodes(job, facts.nodes)
        else None
        if too_large is None
        else not too_large,
        strategy=scheduler.strategy or (quota.strategy if quota else None),
        quota=quota,
        # Today's use says nothing about a wait that is over.
        quota_shortfalls=capacity.shortfalls(job, quota.used, quota.capacity) if quota and waiting else [],
        place=facts.place,
        holders=[holder for holder in holders if holder.used.gpu or holder.used.cpu][:_HOLDERS],
        schedulable_pods=scheduler.schedulable_pods,
        unavailable_nodes=[
            UnavailableNodes(
                reason=group.reason, obstacle=group.obstacle, count=len(group.nodes), examples=group.nodes[:_EXAMPLES]
            )
            for group in groups[:_NODE_GROUPS]
        ],
        fragmentation=capacity.fragmentation(job, facts.nodes) if waiting else None,
        hyper_nodes=sorted(scheduler.hyper_nodes, key=lambda node: -(node.available_nodes or 0))[:_EXAMPLES],
        hyper_node_count=len(scheduler.hyper_nodes),
        hyper_nodes_that_fit=sum(bool(node.fits) for node in scheduler.hyper_nodes),
    )


def _conclude(dossier: Dossier, facts: QueueFacts, findings: QueueFindings) -> Conclusion:
    job = dossier.job
    conclusion = _from_scheduler(job, facts, findings) if facts.scheduler else _from_figures(job, facts, findings)
    if conclusion is None and (stated := stated_reason(dossier)) and findings.state != "ran":
        conclusion = stated if stated.cause.startswith(("resource.", "config.")) else None
    if conclusion is None and not findings.diagnosis_api:
        conclusion = cause_in_queue_events(dossier)
    if conclusion is None:
        events = [cite_text("job events", event.message) for event in dossier.events[-2:]]
        conclusion = Conclusion("unknown", "symptom", events, summary=Phrase("summary.queue_unknown", queue=findings))
    if not job.has_quota:
        conclusion.notes.append(Phrase("note.no_quota", pool=job.pool_id))
    if conclusion.cause.startswith("config.") and findings.can_ever_fit:
        findings.can_ever_fit = None
    return conclusion


def _from_scheduler(job: Job, facts: QueueFacts, findings: QueueFindings) -> Conclusion | None:
    scheduler = facts.scheduler or SchedulerView()
    failed = [check for check in findings.checks if check.passed is False]
    if limit := next((check for check in failed if check.name != "queue_strategy"), None):
        return Conclusion("resource.quota", "direct", summary=Phrase("summary.over_limit", check=limit))
    if capacity.outgrows_nodes(job, facts.nodes):
        return Conclusion("config.placement", "inferred", summary=Phrase("summary.pod_too_large"))
    if failed:
        summary = Phrase("summary.queue_order", strategy=findings.strategy, place=findings.place)
        return Conclusion("resource.queue_order", "direct", summary=summary)
    pods = scheduler.pods or sum(role.pods for role in job.roles)
    short = scheduler.schedulable_pods is not None and scheduler.schedulable_pods < pods
    if scheduler.placed is False or (scheduler.placed is None and short):
        cause = _placement_cause(scheduler, pods, capacity.pods_on_one_node(job, facts.nodes))
        return Conclusion(cause, "direct", summary=Phrase("summary.no_room", cause=cause, pods=pods, queue=findings))
    return None


def _placement_cause(scheduler: SchedulerView, pods: int, pods_on_one_node: int | None) -> str:
    """Waiting helps only if the nodes that are merely busy would be enough."""
    nodes = Counter[str]()
    for group in scheduler.unavailable:
        nodes[group.obstacle] += len(group.nodes)
    room = (scheduler.schedulable_pods or 0) + nodes["full"] * (pods_on_one_node or pods)
    ruled_out = max(nodes["blocklist"], nodes["placement"])
    if room >= pods or not ruled_out or ruled_out < nodes["unhealthy"] + nodes["cordoned"] + nodes["other"]:
        return "resource.capacity"
    return "config.node_blacklist" if nodes["blocklist"] >= nodes["placement"] else "config.placement"


def _from_figures(job: Job, facts: QueueFacts, findings: QueueFindings) -> Conclusion | None:
    """Without the scheduler's account, only arithmetic can decide."""
    if findings.state == "ran" or facts.quota is None:
        return None
    if findings.quota_shortfalls:
        summary = Phrase("summary.quota_short", shortfall=findings.quota_shortfalls[0])
        return Conclusion("resource.quota", "inferred", summary=summary)
    if capacity.exceeds_limits(job, facts):
        return Conclusion("resource.quota", "inferred", summary=Phrase("summary.quota_too_small"))
    if findings.fragmentation:
        summary = Phrase("queue.fragmentation", fragmentation=findings.fragmentation)
        return Conclusion("resource.capacity", "inferred", summary=summary)
    return None
