"""The real API server behind a proxy that misbehaves."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support import faults
from tests.support import kubernetes as bed
from tests.support.kubernetes import users
from tests.support.kubernetes.calls import (
    GPU_OOM,
    PEER_LOST,
    ROLE,
    ago,
    answer,
    ask,
    diagnose,
    gaps,
    refusal,
    time_out_without_rank_1,
    workloads,
)
from trainsleuth.model.job import JobFilter
from trainsleuth.model.usage import UsageQuery
from trainsleuth.platforms import gate, transport
from trainsleuth.platforms.kubernetes import api

EXPIRED = {"kind": "Status", "reason": "Expired", "message": "The provided continue parameter is too old", "code": 410}


@pytest.fixture
def proxy(kube, monkeypatch):
    monkeypatch.setattr(gate, "BACKOFF_SECONDS", 0.001)
    with faults.FaultProxy(kube.cluster.url, authority=kube.cluster.authority) as started:
        kube.sign_in(users.role_holder(kube, ROLE), server=started.url)
        yield started


def crashed(kube, pods=3):
    bed.nodes(kube, pods)
    job = bed.pytorch_job(kube, pods=pods)
    for rank, pod in enumerate(job.run()):
        pod.log(GPU_OOM if rank == 1 else PEER_LOST).exit(1)
    return job.mark("Failed")


def hung(kube):
    bed.nodes(kube, 3)
    return time_out_without_rank_1(bed.pytorch_job(kube, pods=3))


def test_a_rank_is_not_blamed_for_silence_in_a_log_that_stays_unreadable(kube, proxy, impatient, monkeypatch):
    monkeypatch.setattr(transport, "REPLY_BYTES", 2**20)
    job = hung(kube)
    assert diagnose(job)["culprit"]["pod"] == "llm-worker-0"
    lasting = (faults.unavailable, faults.throttle, faults.reset, faults.stall, faults.trickle, faults.oversized)
    for fault in (*lasting, faults.login_page):
        proxy.clear()
        proxy.inject(fault, "worker-0/log")
        verdict = diagnose(job)
        assert (verdict["basis"], verdict["coverage"]["pods_read"]) == ("symptom", 2)
        assert "logs" in dict(gaps(verdict))


def test_each_source_that_stays_down_is_named_and_the_rest_still_tells(kube, proxy):
    job = crashed(kube)
    for match, fault, source in [
        ("/events", faults.bad_gateway, "job_events"),
        ("/nodes", faults.malformed, "node"),
        ("/mpijobs", faults.unavailable, "job"),
        ("/apis/ray.io/v1$", faults.unavailable, "job"),
        ("/pytorchjobs", faults.reset, "job"),
    ]:
        proxy.clear()
        proxy.inject(fault, match)
        verdict = diagnose(job)
        assert (verdict["cause"], source in dict(gaps(verdict))) == ("runtime.gpu_oom", True)
    assert refusal("diagnose", f"{kube.namespace}/absent")[0] == "cluster_unreachable"


def test_a_running_job_whose_pods_cannot_be_listed_is_not_called_healthy_or_waiting(kube, proxy):
    bed.nodes(kube, 2)
    job = bed.pytorch_job(kube)
    job.run()
    proxy.inject(faults.unavailable, "/pods[?]labelSelector")
    verdict = diagnose(job)
    assert (verdict["status"], verdict["cause"], gaps(verdict)) == ("Running", "unknown", {("pods", "server_error")})
    proxy.inject(faults.unavailable, "/pods[?]fieldSelector")
    listing = workloads()
    assert (listing.complete, [(each.phase, each.gpus_held) for each in listing.items]) == (False, [("unknown", None)])


def test_a_pod_that_vanishes_midway_is_a_gap(kube, proxy):
    job = crashed(kube)
    proxy.inject(faults.when(job.pods()[2].delete), "worker-1/log", times=1)
    verdict = diagnose(job)
    assert (verdict["cause"], gaps(verdict)) == ("runtime.gpu_oom", {("logs", "log_gone")})


def test_pages_that_repeat_or_never_end_are_given_up_on(kube, proxy, monkeypatch):
    job = crashed(kube)
    first = []

    def renumbered(request, forward):
        first[:] = first or [json.loads(forward().body)]
        first[0]["metadata"]["continue"] += "x"
        return faults.Reply(body=json.dumps(first[0]).encode())

    def empty(request, forward):
        return faults.Reply(body=json.dumps({"items": [], "metadata": {"continue": str(len(proxy.requests))}}).encode())

    for fault, size in ((faults.repeated(), 2), (renumbered, 2), (empty, api.PAGE_SIZE)):
        monkeypatch.setattr(api, "PAGE_SIZE", size)
        proxy.clear()
        proxy.inject(fault, "/pods[?]labelSelector")
        verdict = diagnose(job)
        assert (verdict["cause"], ("pods", "listing_repeats") in gaps(verdict)) == ("unknown", True)


def test_a_listing_whose_continue_token_has_expired_starts_again(kube, proxy, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    job = bed.pytorch_job(kube, pods=5)
    proxy.inject(faults.status(410, EXPIRED), "/pods.*continue=", times=1)
    assert len(answer("show", "job", job.id)["pods"]) == 5
    proxy.inject(faults.status(410, EXPIRED), "/pods.*continue=")
    assert "continue parameter is too old" in answer("show", "job", job.id)["notes"][0]


def test_usage_gives_what_it_has_read_by_its_deadline(kube, proxy):
    bed.pod(kube)
    proxy.inject(faults.stall, "/pytorchjobs")

    async def read(platform):
        deadline = asyncio.get_running_loop().time() + 3
        return await platform.workloads(UsageQuery(since=ago(days=1), deadline=deadline))

    listing = ask(read)
    assert ([each.name for each in listing.items], listing.complete, listing.gaps[0].kind) == (
        ["llm"],
        False,
        "deadline",
    )


@pytest.mark.parametrize("source", ["file", "plugin", "kubeconfig", "nowhere"])
def test_a_token_that_expires_midway_is_read_again(kube, proxy, source, tmp_path):
    job, old, new = crashed(kube), kube.user, users.role_holder(kube, ROLE)
    token_file, through_plugin = tmp_path / "token", users.through_plugin(kube, old)
    token_file.write_text(old.credentials["token"], encoding="utf-8")
    by_source = {"file": users.User("x", {"tokenFile": str(token_file)}), "plugin": through_plugin}
    kube.sign_in(by_source.get(source, old), server=proxy.url)

    def expire(request, forward):
        token_file.write_text(new.credentials["token"], encoding="utf-8")
        Path(through_plugin.credentials["exec"]["args"][-1]).write_text(json.dumps(new.credentials), encoding="utf-8")
        if source == "kubeconfig":
            kube.sign_in(new, server=proxy.url)
        proxy.clear()
        proxy.inject(refuse, lambda each: old.credentials["token"] in each.headers["authorization"])
        return refuse(request, forward)

    refuse = faults.status(401, {"kind": "Status", "message": f"Unauthorized: {old.credentials['token']}"})
    proxy.inject(expire, "/log[?]", times=1)
    verdict = diagnose(job)
    if source == "nowhere":
        assert ("logs", "credentials_rejected") in gaps(verdict)
    else:
        assert (verdict["cause"], gaps(verdict)) == ("runtime.gpu_oom", set())
    assert old.credentials["token"] not in json.dumps(verdict)


def test_a_plugins_certificate_that_expires_midway_is_replaced(kube):
    job, expires = bed.pod(kube), ago(seconds=-5)
    user = kube.sign_in(users.through_plugin(kube, users.admin(kube, expires=expires)))
    lasting = users.through_plugin(kube, users.admin(kube))

    async def read(platform):
        before = await platform.job(job.id)
        Path(lasting.credentials["exec"]["args"][-1]).replace(user.credentials["exec"]["args"][-1])
        await asyncio.sleep((expires - datetime.now(UTC)).total_seconds() + 1)
        return [each.id for each in (await platform.list_jobs(JobFilter(), 5)).jobs] == [before.id]

    assert ask(read)
