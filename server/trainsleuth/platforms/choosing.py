"""Which job is meant by a display name, or by no name at all."""

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, JobFilter
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.wire import echo

_SEARCHED = 200
_CANDIDATES = 8


async def choose_job(platform: Platform, name: str | None, user: str | None) -> str:
    """The id of the one job with this display name, or without a name that of the user's newest job.

    Without a `user`, the newest is the caller's own. Ask through `Gate.learn("job", ...)`, so that a recording
    knows which job it holds.
    """
    wanted = JobFilter(name=name, user=user) if name else JobFilter(mine=not user, user=user)
    listing = await platform.list_jobs(wanted, _SEARCHED if name else 1)
    jobs = listing.jobs
    if not name:
        if not jobs:
            raise TrainsleuthError("no_own_job", user=user and echo(user))
        return jobs[0].id
    named = [job for job in jobs if job.name == name] or [job for job in jobs if job.name.casefold() == name.casefold()]
    if len(named) == 1:
        return named[0].id
    kind = "ambiguous_name" if named else "no_such_name"
    candidates = "\n".join(map(_described, (named or jobs)[:_CANDIDATES]))
    raise TrainsleuthError(kind, name=echo(name), count=len(named), candidates=candidates)


def _described(job: Job) -> str:
    created = f"{job.created_at:%Y-%m-%d %H:%M} UTC" if job.created_at else None
    return echo(" | ".join(filter(None, (job.id, job.name, job.status, job.user, created))), 200)
