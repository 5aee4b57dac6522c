"""Why a job waits, from how it stands in its pool: quotas of instances, the jobs ahead and node policies."""

from trainsleuth.diagnosis.conclusion import Conclusion
from trainsleuth.model.base import Phrase
from trainsleuth.model.queue import Standing
from trainsleuth.model.verdict import QueueFindings

# A shorter wait needs no explanation beyond the scheduler's own pace.
_NOTABLE_WAIT_SECONDS = 5 * 60


def weigh(stated: Conclusion | None, findings: QueueFindings) -> Conclusion | None:
    """The platform's own words come first. The figures add to them, or decide where there are none."""
    standing = findings.standing
    if standing is None or (stated and stated.cause != "resource.quota"):
        return stated
    # Today's use says nothing about a wait that is over, but a quota that is too small was so then.
    lacking = [
        each for each in standing.allowances if each.is_too_small or (each.short and findings.state == "waiting")
    ]
    if allowance := max(lacking, key=lambda each: each.is_too_small, default=None):
        summary = Phrase("summary.allowance_short", allowance=allowance)
        return Conclusion("resource.quota", stated.basis if stated else "inferred", summary=summary)
    return stated or (_with_room_in_the_quota(standing, findings) if findings.state == "waiting" else None)


def _with_room_in_the_quota(standing: Standing, findings: QueueFindings) -> Conclusion | None:
    if not standing.allowances or any(None in (each.requested, each.available) for each in standing.allowances):
        return None
    if findings.place and findings.place.ahead:
        return Conclusion("resource.queue_order", "inferred", summary=Phrase("summary.behind", place=findings.place))
    if (findings.waited_seconds or 0) < _NOTABLE_WAIT_SECONDS:
        return None
    if standing.guaranteed and standing.pool_is_idle:
        summary, steps = Phrase("summary.guarantee_mismatch"), [Phrase("step.match_guarantee")]
        return Conclusion("config.placement", "inferred", summary=summary, steps=steps)
    if standing.confined_to_nodes:
        summary = Phrase("summary.confined", nodes=standing.confined_to_nodes)
        return Conclusion("config.placement", "inferred", summary=summary, steps=_steps(standing, "confines"))
    return None


def policy_steps(cause: str, standing: Standing | None) -> list[Phrase]:
    """In place of the general steps for a blocklist, where the policies behind it are known."""
    return _steps(standing, "excludes") if standing and cause == "config.node_blacklist" else []


def _steps(standing: Standing, effect: str) -> list[Phrase]:
    policies = [each for each in standing.policies if each.effect == effect]
    policies = [each for each in policies if each.named] or policies
    if not policies:
        return [Phrase("step.find_policies"), Phrase("step.keep_policies")]
    shared = any(each.scope != "user" for each in policies)
    return [Phrase(f"step.policy_{effect}", policies=policies, shared=shared), Phrase("step.keep_policies")]
