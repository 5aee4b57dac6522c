"""Faults on a job with many more pods than there are requests at once."""

import threading
from contextlib import contextmanager

import pytest

from tests.support import faults, tools
from tests.support.pai import JOB_ID
from tests.support.pai.large import CAUSES, culprit, large_job
from tests.support.pai.server import environment

PODS = 250


@contextmanager
def behind_a_proxy(story, monkeypatch, latency=0.0):
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.01)
    with large_job(story, PODS, latency) as direct, faults.FaultProxy(direct["TRAINSLEUTH_PAI_DLC_ENDPOINT"]) as proxy:
        for name, value in environment(proxy.address).items():
            monkeypatch.setenv(name, value)
        yield proxy


async def diagnosed():
    verdict = (await tools.call("diagnose_job", job_id=JOB_ID, deadline=600)).structured_content
    named = verdict["culprit"] and {key: verdict["culprit"][key] for key in ("rank", "pod", "node")}
    return verdict["cause"], named, verdict["coverage"]["pods_read"]


@pytest.mark.parametrize("story", CAUSES)
async def test_with_a_fifth_of_all_requests_failing_the_one_rank_is_still_named(story, monkeypatch):
    with behind_a_proxy(story, monkeypatch) as proxy:
        proxy.flaky(0.2, seed=1)
        assert await diagnosed() == (CAUSES[story], culprit(PODS), PODS)


async def test_a_platform_that_takes_eight_requests_at_once_is_read_whole_with_few_refusals(monkeypatch):
    room = threading.Semaphore(8)

    def limited(request, forward):
        if not room.acquire(blocking=False):
            return faults.Reply(429)
        try:
            return forward()
        finally:
            room.release()

    with behind_a_proxy("crash", monkeypatch, latency=0.05) as proxy:
        proxy.inject(limited)
        assert await diagnosed() == (CAUSES["crash"], culprit(PODS), PODS)
    assert len(proxy.requests) < 2.5 * PODS


async def test_a_dead_rack_does_not_hide_the_telling_line_or_make_a_rank_look_silent(monkeypatch):
    for story, expected in (("crash", culprit(PODS)), ("hang", None)):
        with behind_a_proxy(story, monkeypatch) as proxy:
            proxy.inject(faults.unavailable, r"worker-[0-6]?\d/logs")
            _, named, _ = await diagnosed()
        assert named == expected
