"""Each platform behind a fault proxy, with a job in every scenario, so that one test can ask all of them everything."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from mcp import Client

from tests.support import demos, rlark, siflow
from tests.support import kubernetes as bed
from tests.support.faults import FaultProxy
from tests.support.kubernetes import calls, situations, users
from tests.support.kubernetes.api import wait_for
from tests.support.pai import make_job
from tests.support.pai.server import environment
from tests.support.rlark import calls as rlark_calls
from tests.support.rlark import logs as rlark_logs
from tests.support.siflow import demo as siflow_demo
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings

_HOUR = timedelta(hours=1)
_NO_IMAGE = 'Failed to pull image "llm:2": not found'
_FACT_TOOLS = ("get_job", "get_job_events", "get_pod_events", "get_pod_logs", "sanity_check_results")


@dataclass
class World:
    platform: str
    proxy: FaultProxy
    now: datetime
    # Job ids by what is wrong with them. Every world has one that "crashed" and one that is "queued".
    jobs: dict
    # The credentials' own values.
    keys: tuple = ()

    @property
    def diagnoses(self):
        return {story: ("diagnose_job", {"job_id": job}) for story, job in self.jobs.items()}

    @property
    def questions(self):
        """A tool and its arguments, by name."""
        crashed = {"job_id": self.jobs["crashed"]}
        return {
            **self.diagnoses,
            **{tool: (tool, crashed) for tool in _FACT_TOOLS},
            "search": ("get_pod_logs", {**crashed, "contains": "Error"}),
            "quota_diagnosis": ("quota_diagnosis", {"job_id": self.jobs["queued"]}),
            **{tool: (tool, {}) for tool in ("list_jobs", "check_setup", "resource_usage")},
        }

    async def ask(self, questions=None, client=None, **shared):
        """The results by name. They are asked together, so that their timeouts overlap."""
        questions = questions or self.questions
        async with client or Client(build_server(Settings())) as session, asyncio.timeout(300):
            results = await asyncio.gather(
                *(
                    session.call_tool(tool, {**arguments, **shared, "platform": self.platform})
                    for tool, arguments in questions.values()
                )
            )
        return dict(zip(questions, results, strict=True))


def pai_world(request, stack, monkeypatch):
    pai = request.getfixturevalue("pai")
    jobs = {story: build(pai) for story, build in demos.DEMOS.items()}
    pai.now = max(job.last_line_at for job in jobs.values() if job.logs) + timedelta(seconds=40)
    # Its last line is long before the other jobs'.
    jobs["stalled"], jobs["healthy"] = (
        jobs["healthy"],
        pai.add(make_job(job_id="dlcdemorunning01", created=pai.now - _HOUR)),
    )
    jobs["healthy"].log("master-0", [f"step {n}/900 loss={3 - n / 100} step_time=1.0s" for n in range(30)], pai.now)
    jobs["starting"] = pai.add(make_job("EnvPreparing", job_id="dlcdemostarting1"))
    jobs["starting"].event(jobs["starting"].events[-1][0], _NO_IMAGE, "worker-0")
    jobs["stopped"] = pai.add(make_job("Stopped", job_id="dlcdemostopped01"))
    proxy = stack.enter_context(FaultProxy(f"http://{pai.address}"))
    for name, value in environment(proxy.address).items():
        monkeypatch.setenv(name, value)
    return World("pai", proxy, pai.now, {story: job.id for story, job in jobs.items()}, tuple(pai.keys.values()))


def kubernetes_world(request, stack, monkeypatch):
    kube = request.getfixturevalue("kube")
    jobs = {"queued": situations.fragmented(kube)}
    jobs |= {story: bed.pytorch_job(kube, story, pods=3, gpus=1) for story in ("crashed", "hung", "healthy")}
    for rank, pod in enumerate(jobs["crashed"].run()):
        pod.log(calls.GPU_OOM if rank == 1 else calls.PEER_LOST).exit(1, message="it failed")
    jobs["crashed"].mark("Failed")
    calls.time_out_without_rank_1(jobs["hung"])
    for pod in jobs["healthy"].run(calls.ago(minutes=5)):
        calls.train(pod)
    jobs["starting"] = bed.pod(kube, "starting", gpus=1)
    jobs["starting"].wait("ErrImagePull", _NO_IMAGE)
    bed.local_queue(kube, bed.cluster_queue(kube, used=8))
    jobs["held"] = bed.batch_job(kube, "held", suspend=True, labels={"user": "li"})
    bed.workload(jobs["held"]).lack_quota(8)
    jobs["held"].await_event("Suspended")
    # The controller writes it after the event, and the wait is counted from it.
    wait_for(lambda: jobs["held"].status().get("conditions"), "the Suspended condition")
    proxy = stack.enter_context(FaultProxy(kube.cluster.url, authority=kube.cluster.authority))
    user = kube.sign_in(users.role_holder(kube, calls.ROLE), server=proxy.url)
    ids = {story: job.id for story, job in jobs.items()}
    return World("kubernetes", proxy, datetime.now(UTC), ids, (user.credentials["token"],))


def siflow_world(request, stack, monkeypatch):
    server = request.getfixturevalue("siflow")
    jobs = {"queued": siflow_demo.build(server), "healthy": server.add(siflow.make_task("Running", 6, name="runs"))}
    jobs["crashed"] = server.add(
        siflow.make_task("Failed", 7, name="ends", statusMsg=calls.GPU_OOM).tolerate(3, ["oom"])
    )
    jobs["starting"] = server.add(siflow.make_task("Pending", 8, name="starts", statusMsg=_NO_IMAGE))
    proxy = stack.enter_context(FaultProxy(server.origin))
    monkeypatch.setenv("TRAINSLEUTH_SIFLOW_ENDPOINT", f"{proxy.url}/sfapi")
    return World("siflow", proxy, siflow.NOW, {story: task.id for story, task in jobs.items()}, (siflow.SECRET,))


def rlark_world(request, stack, monkeypatch):
    server = request.getfixturevalue("rlark")
    jobs = {story: rlark_calls.training(server, name=story) for story in ("crashed", "healthy")}
    error = rlark_logs.worker_error(jobs["crashed"].pod("env-1").ip, "KeyError: 'wrist_image'")
    jobs["crashed"].head.crash_loop(jobs["crashed"].head.log + error)
    jobs |= {story: server.add_job(name=story) for story in ("queued", "starting")}
    for story in ("queued", "starting"):
        jobs[story].head.log = rlark_logs.counting(3, 2)
    jobs["queued"].pod("env-1").unschedulable("0/3 nodes are available: 3 Insufficient nvidia.com/gpu.")
    jobs["starting"].pod("env-1").pending("Failed", _NO_IMAGE)
    proxy = stack.enter_context(FaultProxy(server.url))
    monkeypatch.setenv("TRAINSLEUTH_RLARK_ENDPOINT", proxy.url)
    return World("rlark", proxy, rlark.NOW, {story: job.name for story, job in jobs.items()})


BUILDERS = {"pai": pai_world, "kubernetes": kubernetes_world, "siflow": siflow_world, "rlark": rlark_world}
