"""Short ways for a test to call the platform."""

import pytest

from tests.support.pai import JOB_ID, NOW
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect


def opened(job_id=JOB_ID, *, now=NOW, recorder=None, replay=(), **target):
    return connect(Target(job_id, **target), now=now, recorder=recorder, replay=replay)


async def read_job(job_id=JOB_ID, **options):
    async with opened(job_id, **options) as platform:
        return await platform.job()


async def failure(job_id=JOB_ID, **options):
    """The error that reading the job ends in."""
    with pytest.raises(TrainsleuthError) as caught:
        await read_job(job_id, **options)
    return caught.value
