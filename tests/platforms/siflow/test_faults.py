"""SiFlow in trouble: the verdict stays the same, or says what was not read."""

import pytest

from tests.support import faults
from tests.support.faults import FaultProxy
from tests.support.siflow import NOW, ago, demo, make_task
from tests.support.siflow.calls import opened, run_logs, verdict_on
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.usage import UsageQuery
from trainsleuth.reports.guard import guard, guard_error

LASTING = {
    "throttled": faults.throttle,
    "server_error": faults.unavailable,
    "connection": faults.reset,
    "timeout": faults.stall,
    "not_json": faults.malformed,
    "oversized": faults.oversized,
    "redirect": faults.status(302, headers={"Location": "/sfapi/task-service/v1/tasks/stop/1"}),
    "malformed_reply": faults.status(200, [1]),
}


@pytest.fixture
def proxy(siflow, monkeypatch):
    monkeypatch.setattr("trainsleuth.platforms.transport.REPLY_BYTES", 2**20)
    with FaultProxy(siflow.origin) as proxy:
        monkeypatch.setenv("TRAINSLEUTH_SIFLOW_ENDPOINT", f"{proxy.url}/sfapi")
        yield proxy


async def workloads(siflow, count=0):
    for number in range(count):
        siflow.add(make_task("Running", number, created=ago(number)))
    async with opened(None) as platform:
        return await platform.workloads(UsageQuery(since=NOW))


@pytest.mark.parametrize("seed", range(3))
async def test_with_a_fifth_of_all_requests_failing_the_answers_are_the_same(siflow, proxy, seed):
    queued = demo.build(siflow)
    siflow.add(make_task("Failed", 8, name="llm", rootTaskName="llm", created=ago(500)).tolerate())
    retry = siflow.add(make_task("Failed", 9, name="llm-retry-1", rootTaskName="llm").tolerate())
    siflow.largest_page = 2

    async def answers():
        verdicts = [await verdict_on(queued.id), await verdict_on(retry.id, logs=run_logs("hang"))]
        return [guard(verdict, "en") for verdict in verdicts], await workloads(siflow)

    expected = await answers()
    proxy.flaky(0.2, seed=seed)

    assert await answers() == expected
    assert proxy.injected


@pytest.mark.parametrize(("kind", "fault"), [*LASTING.items(), ("timeout", faults.trickle)])
async def test_a_source_that_stays_down_is_a_gap(siflow, proxy, impatient, kind, fault):
    task = demo.build(siflow)
    proxy.inject(fault, "resource-service/v1/(instances|node)")

    verdict = await verdict_on(task.id)

    assert verdict.cause == "config.node_blacklist"
    assert {(gap.source, gap.kind) for gap in verdict.coverage.gaps} >= {("quota", kind), ("node_policies", kind)}
    assert all(guard(verdict, language).data["broken_rule"] is None for language in ("en", "zh"))


@pytest.mark.parametrize("kind", ["server_error", "not_json", "malformed_reply"])
async def test_without_the_task_there_is_a_plain_error(siflow, proxy, kind):
    proxy.inject(LASTING[kind])

    with pytest.raises(TrainsleuthError) as caught:
        await verdict_on()

    assert caught.value.kind == kind
    assert "tasks.get" in guard_error(caught.value, "en").text


async def test_when_the_pods_cannot_be_read_no_rank_is_blamed_for_a_missing_log(siflow, proxy):
    siflow.add(make_task("Failed", name="llm", pods=3, gpus=2))
    proxy.inject(faults.unavailable, "/pods")
    whole = await verdict_on(logs=run_logs("hang-three-nodes"))

    for log in run_logs("hang-three-nodes").glob("*.log"):
        verdict = await verdict_on(logs=log)

        assert "pods" in {gap.source for gap in verdict.coverage.gaps}
        assert verdict.culprit is None or verdict.culprit.rank in (None, whole.culprit.rank)


async def test_a_key_that_is_revoked_midway_leaves_gaps(siflow, proxy):
    task = demo.build(siflow)
    proxy.inject(faults.when(lambda: setattr(siflow, "secret", "another")), after=2)

    verdict = await verdict_on(task.id)

    assert verdict.cause == "config.node_blacklist"
    assert "siflow_key_rejected" in {gap.kind for gap in verdict.coverage.gaps}


async def test_a_task_that_vanishes_after_it_was_read_is_still_diagnosed(siflow, proxy):
    siflow.add(make_task("Failed"))
    proxy.inject(faults.when(siflow.clear), "/pods")

    verdict = await verdict_on()

    assert (verdict.cause, verdict.culprit, verdict.coverage.gaps[-1].source) == ("unknown", None, "pods")


async def test_a_server_that_ignores_the_page_number_is_asked_for_one_large_page(siflow, proxy):
    proxy.inject(faults.repeated(), "pageSize=200")

    found = await workloads(siflow, 450)

    assert (len(found.items), found.complete) == (450, True)


async def test_pages_that_repeat_give_a_partial_listing(siflow, proxy):
    proxy.inject(faults.repeated(), "/tasks")

    found = await workloads(siflow, 450)

    assert (len(found.items), found.complete, found.total) == (200, False, 450)


async def test_pages_that_never_end_are_cut_off(siflow, proxy, monkeypatch):
    monkeypatch.setattr("trainsleuth.platforms.siflow.paging.MAX_PAGES", 20)
    proxy.inject(faults.edited(lambda data, n: {"rows": [make_task("Running", n).row], "total": 10**8}), "/tasks")

    found = await workloads(siflow)

    assert not found.complete
    assert len(proxy.requests) <= 6 * 20 + 1


async def test_a_page_that_stays_down_leaves_the_others(siflow, proxy):
    proxy.inject(faults.unavailable, "page=3")

    found = await workloads(siflow, 450)

    assert (len(found.items), found.complete, found.gaps[0].kind) == (400, False, "server_error")
