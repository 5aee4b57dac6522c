"""Diagnoses a job."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.diagnosis.openers import add_openers
from trainsleuth.diagnosis.routing import assess
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.verdict import Scenario, Verdict
from trainsleuth.operations.collector import Collector, OnProgress
from trainsleuth.operations.history import add_node_history
from trainsleuth.operations.supplied import Supplied
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.recording import Recording


async def diagnose_job(
    platform: Platform,
    *,
    matcher: Matcher,
    scenario: Scenario | None = None,
    utilisation: bool = False,
    on_progress: OnProgress | None = None,
    supplied: Supplied | None = None,
    recordings: Sequence[Recording] = (),
    account: Mapping[str, str | None] | None = None,
    deadline_seconds: float = limits.DEADLINE_SECONDS,
) -> Verdict:
    """Raises `TrainsleuthError` if the job itself cannot be read. Any other failure is a gap in the verdict.

    The other jobs among `recordings` are the node's history. `account` has the arguments that chose the credentials.
    """
    if not 0 < deadline_seconds <= limits.LONGEST_DEADLINE_SECONDS:
        raise TrainsleuthError("bad_deadline", limit=limits.LONGEST_DEADLINE_SECONDS)
    deadline = asyncio.get_running_loop().time() + deadline_seconds
    try:
        # Without the job there is no verdict at all, so a very short deadline does not apply to it.
        async with asyncio.timeout(max(deadline_seconds, limits.JOB_SECONDS)):
            dossier = Dossier(await platform.job(), platform.now, matcher)
    except TimeoutError:
        raise TrainsleuthError("deadline") from None
    if supplied:
        supplied.join(dossier)
    collector = Collector(platform, dossier, deadline, on_progress)
    verdict = await collector.conclude(partial(assess, scenario=scenario, utilisation=utilisation))
    if not (supplied and supplied.is_all):
        await add_node_history(verdict, platform, recordings, matcher, deadline)
        add_openers(verdict, dossier, account or {})
    return verdict
