"""Why a job waits, or waited, in the queue."""

from collections import Counter

from trainsleuth.diagnosis import capacity, standing
from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.dossier import Assessment, Dossier, Want
from trainsleuth.diagnosis.messages import cause_in_queue_events, classify, conclude_from, stated_reason
from trainsleuth.diagnosis.timeline import timeline, waited_seconds
from trainsleuth.model.base import Phrase
from trainsleuth.model.job import Job, Resources
from trainsleuth.model.queue import QueueFacts, SchedulerView
from trainsleuth.model.verdict import CheckResult, Demand, QueueFindings, UnavailableNodes

_HOLDERS = 3
_NODE_GROUPS = 6
_EXAMPLES = 3


def diagnose_queue(dossier: Dossier) -> Assessment:
    job, facts = dossier.job, dossier.quota or QueueFacts()
    if job.phase != "queued" and job.running_at and not facts.statements:
        # The scheduler describes the present, which says nothing about a wait that ended in a start.
        facts = facts.model_copy(update={"scheduler": None})
    findings = _findings(dossier, facts)
    conclusion = _conclude(dossier, facts, findings)
    if findings.diagnosis_api:
        conclusion.steps = []
    elif steps := standing.policy_steps(conclusion.cause, facts.standing):
        conclusion.steps = steps
    elif conclusion.cause == "unknown":
        conclusion.steps = [Phrase("step.ask_again" if findings.state == "waiting" else "step.ask_while_queued")]
    verdict = dossier.verdict(conclusion, scenario="queue", stage="queue", timeline=timeline(job), queue=findings)
    return Assessment(verdict, [Want("job_events"), Want("quota")] if job.has_quota else [Want("job_events")])


def _findings(dossier: Dossier, facts: QueueFacts) -> QueueFindings:
    job, scheduler, quota = dossier.job, facts.scheduler or SchedulerView(), facts.quota
    waiting = job.phase == "queued"
    holders = sorted(facts.holders or [], key=lambda holder: (-(holder.used.gpu or 0), -(holder.used.cpu or 0)))
    groups = sorted(scheduler.unavailable, key=lambda group: -group.size)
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
        diagnosis_api=(facts.scheduler_gap or dossier.gaps.get(Want("quota")))
        if "diagnosis_api" in job.supplies
        else None,
        checks=[capacity.check_result(job, check) for check in scheduler.checks],
        can_ever_fit=_can_ever_fit(job, facts),
        strategy=scheduler.strategy or (quota.strategy if quota else None),
        quota=quota,
        # Today's use says nothing about a wait that is over.
        quota_shortfalls=capacity.shortfalls(job, quota.used, quota.capacity)
        if quota and waiting and facts.quota_is_limit
        else [],
        place=facts.place,
        standing=facts.standing,
        holders=[holder for holder in holders if holder.used.gpu or holder.used.cpu][:_HOLDERS],
        schedulable_pods=scheduler.schedulable_pods,
        unavailable_nodes=[
            UnavailableNodes(
                reason=group.reason, obstacle=group.obstacle, count=group.size, examples=group.nodes[:_EXAMPLES]
            )
            for group in groups[:_NODE_GROUPS]
        ],
        fragmentation=capacity.fragmentation(job, facts.nodes, facts.gpus_held) if waiting else None,
        hyper_nodes=sorted(scheduler.hyper_nodes, key=lambda node: -(node.available_nodes or 0))[:_EXAMPLES],
        hyper_node_count=len(scheduler.hyper_nodes),
        hyper_nodes_that_fit=sum(bool(node.fits) for node in scheduler.hyper_nodes),
    )


def _can_ever_fit(job: Job, facts: QueueFacts) -> bool | None:
    if facts.standing and any(each.is_too_small for each in facts.standing.allowances):
        return False
    too_large = capacity.exceeds_limits(job, facts)
    if too_large or capacity.outgrows_nodes(job, facts.nodes):
        return False
    if facts.can_ever_fit and facts.quota and capacity.outnumbers_nodes(job, facts.nodes):
        # The quota promises more than today's nodes hold.
        return None
    if facts.can_ever_fit is not None:
        return facts.can_ever_fit
    if facts.quota_is_limit and capacity.outnumbers_nodes(job, facts.nodes):
        return False
    checks = facts.scheduler.checks if facts.scheduler else []
    unmeasured = any(c.passed is False and c.name != "queue_strategy" and c.limit == Resources() for c in checks)
    return None if too_large is None or unmeasured else True


def _conclude(dossier: Dossier, facts: QueueFacts, findings: QueueFindings) -> Conclusion:
    job = dossier.job
    conclusion = next((Conclusion(each.cause, "direct") for each in facts.statements if each.cause), None)
    if conclusion is None:
        conclusion = _from_scheduler(job, facts, findings) if facts.scheduler else _from_figures(job, facts, findings)
    conclusion = conclusion or _from_statements(dossier, facts)
    if conclusion is None and facts.standing and dossier.given_events:
        # These are the platform's own words too, and it has no other way of handing them over.
        conclusion = cause_in_queue_events(dossier)
    conclusion = standing.weigh(conclusion, findings)
    if conclusion is None and (stated := stated_reason(dossier)) and findings.state != "ran":
        conclusion = stated if stated.cause.startswith(("resource.", "config.")) else None
    if conclusion is None and facts.place and (note := facts.place.reason):
        match = classify(dossier.matcher, note)
        unread = Conclusion("unknown", "symptom", [cite_text("queue", note)], summary=Phrase("summary.queue_note"))
        conclusion = conclude_from(match, "queue", note) if match else unread
    # Where the platform says how things stand now, an older event would only mislead.
    if conclusion is None and not (findings.diagnosis_api or facts.statements or facts.held_by):
        conclusion = cause_in_queue_events(dossier)
    if conclusion is None:
        events = [cite_text("job events", event.message) for event in dossier.events[-2:]]
        conclusion = Conclusion(
            "unknown", "symptom", events, summary=facts.held_by or Phrase("summary.queue_unknown", queue=findings)
        )
    if facts.statements:
        given = conclusion.evidence if dossier.given_events else []
        conclusion.evidence = [*(cite_text(each.source, each.text, leading=True) for each in facts.statements), *given]
    conclusion.notes += facts.notes
    if not job.has_quota:
        conclusion.notes.append(Phrase("note.no_quota", pool=job.pool_id))
    is_explained = conclusion.cause != "unknown" and _waiting_is_enough(job, facts)
    if findings.can_ever_fit and not facts.can_ever_fit and not is_explained:
        findings.can_ever_fit = None
    if findings.checks and findings.state == "never_ran" and conclusion.basis == "direct" and not facts.statements:
        conclusion.basis = "inferred"
        conclusion.notes.append(Phrase("note.as_of_now"))
    return conclusion


def _from_statements(dossier: Dossier, facts: QueueFacts) -> Conclusion | None:
    matches = (classify(dossier.matcher, each.text) for each in facts.statements[:1])
    origin = next((match.signature for match in matches if match and match.signature.role == "origin"), None)
    return Conclusion(origin.cause, "direct") if origin and origin.cause else None


def _from_scheduler(job: Job, facts: QueueFacts, findings: QueueFindings) -> Conclusion | None:
    scheduler = facts.scheduler or SchedulerView()
    failed = [check for check in findings.checks if check.passed is False]
    if limit := max((check for check in failed if check.name != "queue_strategy"), key=_is_out_of_reach, default=None):
        return Conclusion("resource.quota", "direct", summary=Phrase("summary.over_limit", check=limit))
    if capacity.outgrows_nodes(job, facts.nodes):
        return Conclusion(
            "config.placement", "inferred", summary=Phrase("summary.pod_too_large", pooled=facts.quota is not None)
        )
    if failed:
        summary = Phrase("summary.queue_order", strategy=findings.strategy, place=findings.place)
        return Conclusion("resource.queue_order", "direct", summary=summary)
    pods = scheduler.pods or sum(role.pods for role in job.roles)
    short = scheduler.schedulable_pods is not None and scheduler.schedulable_pods < pods
    if scheduler.placed is False or (scheduler.placed is None and short):
        cause = "resource.capacity" if _waiting_is_enough(job, facts) else _lasting_obstacle(scheduler)
        return Conclusion(cause, "direct", summary=Phrase("summary.no_room", cause=cause, pods=pods, queue=findings))
    return None


def _is_out_of_reach(check: CheckResult) -> bool:
    return any(each.limit is not None and (each.requested or 0) > each.limit for each in check.shortfalls)


def _waiting_is_enough(job: Job, facts: QueueFacts) -> bool:
    """Whether the nodes that are free or merely busy could hold the job, as far as the scheduler says."""
    scheduler = facts.scheduler or SchedulerView()
    pods = scheduler.pods or sum(role.pods for role in job.roles)
    busy = sum(group.size for group in scheduler.unavailable if group.obstacle == "full")
    room = (scheduler.schedulable_pods or 0) + busy * (capacity.pods_on_one_node(job, facts.nodes) or pods)
    return room >= pods or all(group.obstacle == "full" for group in scheduler.unavailable)


def _lasting_obstacle(scheduler: SchedulerView) -> str:
    nodes = Counter[str]()
    for group in scheduler.unavailable:
        nodes[group.obstacle] += group.size
    ruled_out = max(nodes["blocklist"], nodes["placement"])
    if nodes["too_small"] and not ruled_out:
        # Nodes without GPUs are beside the point, as long as some node is large enough.
        has_large_nodes = scheduler.schedulable_pods or nodes.total() > nodes["too_small"]
        return "resource.capacity" if has_large_nodes else "config.placement"
    if ruled_out < nodes["unhealthy"] + nodes["cordoned"] + nodes["other"]:
        return "resource.capacity"
    return "config.node_blacklist" if nodes["blocklist"] >= nodes["placement"] else "config.placement"


def _from_figures(job: Job, facts: QueueFacts, findings: QueueFindings) -> Conclusion | None:
    """Without the scheduler's account, only arithmetic can decide."""
    if findings.state == "ran" or facts.quota is None or facts.standing:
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
