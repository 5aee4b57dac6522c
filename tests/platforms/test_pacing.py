"""How the gate paces itself: its lanes, its memory of outages, and renewal of credentials."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.support.pai import JOB_ID, Answer, make_job
from tests.support.pai.calls import opened
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms import gate, outages
from trainsleuth.platforms.gaps import read_together
from trainsleuth.platforms.lanes import LANES, Lane, Lanes
from trainsleuth.platforms.outages import SUSPICIOUS_FAILURES, RouteHealth
from trainsleuth.platforms.renewal import Renewal
from trainsleuth.platforms.wire import Reply, Request

DOWN = Reply(status=503)


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def width(lanes):
    """How many requests it lets in at once."""
    inside = []

    async def hold():
        async with lanes.one():
            inside.append(1)
            await asyncio.Event().wait()

    holders = [asyncio.create_task(hold()) for _ in range(3 * LANES)]
    await settle()
    count = len(inside)
    for holder in holders:
        holder.cancel()
    await asyncio.wait(holders)
    return count


async def test_lanes_narrow_while_throttled_down_to_one_and_widen_again_up_to_the_limit():
    lanes = Lanes()
    assert await width(lanes) == LANES
    for _ in range(10):
        lanes.slow_down(Lane(), 0)
    assert await width(lanes) == LANES - 30
    for _ in range(100):
        lanes.slow_down(Lane(), 0)
    assert await width(lanes) == 1
    for _ in range(1000):
        lanes.speed_up()
    assert await width(lanes) == LANES


async def test_a_request_cancelled_while_it_closes_lanes_loses_none():
    lanes = Lanes()
    async with AsyncExitStack() as busy:
        for _ in range(LANES - 1):
            await busy.enter_async_context(lanes.one())
        for _ in range(100):
            lanes.slow_down(Lane(), 0)
        assert await width(lanes) == 0
    assert await width(lanes) == 1
    for _ in range(1000):
        lanes.speed_up()
    assert await width(lanes) == LANES


async def test_a_throttled_lane_rests_before_its_next_request():
    lanes = Lanes()
    async with lanes.one() as lane:
        lanes.slow_down(lane, 3600)
    for _ in range(10):
        lanes.speed_up()
    assert await width(lanes) == LANES - 1


def request(number):
    return Request(action="GetPodLogs", path=f"/pods/{number}")


def failing():
    health = RouteHealth()
    health.note_answer(request("good"), 0.1)
    for _ in range(SUSPICIOUS_FAILURES):
        health.note_failure()
    return health


@pytest.mark.parametrize("ending", ["answered", "failed", "cancelled"])
async def test_in_an_outage_one_request_scouts_and_the_others_share_its_fate(ending):
    health, scout = failing(), request(0)
    assert await health.wait_for_turn(scout) is None
    others = [asyncio.create_task(health.wait_for_turn(request(number))) for number in (1, 2)]
    await settle()
    assert not any(each.done() for each in others)
    assert await health.wait_for_turn(request("good")) is None

    if ending == "answered":
        health.note_answer(scout, 0.1)
    health.note_end(scout, {"answered": Reply(status=200), "failed": DOWN, "cancelled": None}[ending])
    await settle()

    fates = [each.result() if each.done() else "waits" for each in others]
    assert fates == {"answered": [None, None], "failed": [DOWN, DOWN], "cancelled": [None, "waits"]}[ending]
    others[1].cancel()


async def test_a_route_that_was_down_is_tried_again_after_its_rest(monkeypatch):
    monkeypatch.setattr(outages, "REST_SECONDS", 0)
    health, scout = failing(), request(0)
    await health.wait_for_turn(scout)
    health.note_end(scout, DOWN)
    assert await health.wait_for_turn(request(1)) is None


async def read_all_logs():
    async with opened() as platform:
        job = await platform.job(JOB_ID)
        return await read_together(platform.pod_log(job, pod, 100) for pod in job.pods)


async def test_a_long_outage_costs_fewer_requests_than_there_are_pods(pai):
    pai.add(make_job(pods=400))
    pai.inject("GetPodLogs", Answer(503))
    _, failures = await read_all_logs()
    assert [each.kind for each in failures] == ["server_error"] * 400
    assert len(pai.calls("GetPodLogs")) <= 2 * LANES + SUSPICIOUS_FAILURES + 2 * gate.ATTEMPTS


async def test_a_dead_rack_whose_pods_are_read_first_does_not_end_the_reading(pai):
    job = pai.add(make_job(pods=300))
    dead = {f"{job.id}-worker-{index}" for index in range(120)}
    pai.inject("GetPodLogs", lambda request: Answer(500) if request.path.split("/")[-2] in dead else None)
    logs, failures = await read_all_logs()
    assert len(failures) >= 120 and all(logs[-100:])


async def test_a_burst_of_throttling_loses_nothing(pai):
    pai.add(make_job(pods=200))
    pai.refuse("GetPodLogs", 400, "Throttling.User", times=LANES)
    assert (await read_all_logs())[1] == []


class Account:
    def __init__(self, *outcomes):
        self.outcomes = list(outcomes)

    async def renew(self):
        await asyncio.sleep(0)
        if isinstance(outcome := self.outcomes.pop(0), Exception):
            raise outcome
        return outcome


@pytest.mark.parametrize(("outcome", "is_replaced"), [(True, True), (False, False), (TrainsleuthError("x"), False)])
async def test_many_refusals_renew_once(outcome, is_replaced):
    renewal = Renewal(Account(outcome))
    assert await asyncio.gather(*(renewal.replace(0) for _ in range(20))) == [is_replaced] * 20


async def test_new_credentials_are_renewed_in_turn_only_once_they_have_worked():
    renewal = Renewal(Account(True, True))
    assert await renewal.replace(0)
    renewal.note_accepted(0)
    assert not await renewal.replace(1)
    renewal.note_accepted(1)
    assert await renewal.replace(1)
