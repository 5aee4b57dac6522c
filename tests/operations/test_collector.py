import asyncio
import threading
from datetime import timedelta

import pytest
from mcp import Client

from tests.support.pai import NOW, Answer, make_job
from tests.support.service import serving
from tests.support.tools import call, error
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model.job import Job, Pod

OOM = "[rank9]: torch.OutOfMemoryError: CUDA out of memory."


def stall_logs(pai):
    """Returns an event that is set once a log is waited for."""
    waiting = threading.Event()

    def stall(request):
        if "dlcstalled" in request.path:
            waiting.set()
            return Answer(manner="stall")
        return None

    pai.inject("GetPodLogs", stall)
    return waiting


async def test_the_deadline_gives_the_best_verdict_so_far_with_its_coverage(pai):
    job = pai.add(make_job("Failed", pods=3))
    job.log("worker-0", [OOM], NOW - timedelta(hours=1))
    pai.inject("GetPodLogs", Answer(manner="stall"), pod="worker-1")

    verdict = (await call("diagnose_job", job_id=job.id, deadline=3)).structured_content

    coverage = verdict["coverage"]
    assert (verdict["cause"], coverage["pods"], coverage["pods_read"]) == ("runtime.gpu_oom", 3, 2)
    assert (coverage["unread_pods"], coverage["gaps"][0]["kind"]) == ([f"{job.id}-worker-1"], "timeout")


@pytest.mark.parametrize("deadline", [0, -1, 1e9])
async def test_a_deadline_out_of_range_is_refused(pai, deadline):
    assert "at most 3600 seconds" in await error("diagnose_job", job_id=pai.add(make_job()).id, deadline=deadline)


def test_a_pod_that_differs_or_is_named_is_read_first():
    pods = [Pod(id=f"w-{rank}", node_rank=rank, phase="failed", exit_code=1, finished_at=NOW) for rank in range(50)]
    pods[40].exit_code = 137
    pods[30].finished_at = NOW - timedelta(seconds=1)
    job = Job(platform="any", id="j", phase="failed", pods=pods, reason_message="Pod w-12 exited")

    order = [want.pod for want in Dossier(job, NOW, bundled_matcher()).want_logs()]

    assert (set(order[:2]), order[2:4]) == ({"w-40", "w-12"}, ["w-30", "w-0"])


async def test_cancelling_a_call_stops_its_requests(pai):
    job, waiting = pai.add(make_job("Failed", job_id="dlcstalled", pods=300)), stall_logs(pai)

    async with Client(build_server(Settings())) as client:
        before = asyncio.all_tasks()
        diagnosis = asyncio.create_task(client.call_tool("diagnose_job", {"job_id": job.id}))
        await asyncio.to_thread(waiting.wait, 60)
        diagnosis.cancel()
        _, still_running = await asyncio.wait(asyncio.all_tasks() - before, timeout=8)

    assert still_running == set()
    assert len(pai.calls("GetPodLogs")) < 100


async def test_a_stalled_job_holds_up_no_other_caller_and_ends_with_its_own(pai):
    stalled, waiting = pai.add(make_job("Failed", job_id="dlcstalled", pods=300)), stall_logs(pai)
    small = pai.add(make_job("Failed"))
    small.log("worker-0", [OOM], NOW - timedelta(hours=1))

    with serving() as service:
        async with service.client() as first, service.client() as second:
            slow = asyncio.create_task(first.call_tool("diagnose_job", {"job_id": stalled.id}))
            await asyncio.to_thread(waiting.wait, 60)
            quick = await second.call_tool("diagnose_job", {"job_id": small.id})
            assert (quick.structured_content["cause"], slow.done()) == ("runtime.gpu_oom", False)
            slow.cancel()
        outcomes = [(await asyncio.to_thread(service.next_line)).split("outcome=")[-1].split()[0] for _ in range(2)]

    assert outcomes == ["ok", "cancelled"]
