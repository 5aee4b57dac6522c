import json
from datetime import timedelta

import pytest

from tests.support.demos import RUNS, add_run
from tests.support.pai import NOW, Answer, make_job
from trainsleuth import limits
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect

FINISHED = NOW - timedelta(minutes=10)
OOM = "[rank9]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
PEER_LOST = "[rank{}]: RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:1374"
# A case with a --log-dir folder has logs that no API would serve.
CASES = [case.name for case in sorted(RUNS.iterdir()) if not any((case / "input").glob("*/*"))]


def failed(pai, **options):
    return pai.add(make_job("Failed", finished=FINISHED, **options))


@pytest.mark.parametrize("keeps", ["tail", "head"])
@pytest.mark.parametrize("case", CASES)
async def test_a_recorded_run_gets_its_cause_and_rank_through_the_api(pai, case, keeps):
    expected = json.loads((RUNS / case / "expected.json").read_text(encoding="utf-8"))
    job = add_run(pai, case, "Succeeded" if expected["cause"] == ["none"] else "Failed")
    pai.keeps = keeps

    async with connect(Target(job.id), now=pai.now) as platform:
        verdict = await diagnose_job(platform, matcher=bundled_matcher())

    assert verdict.cause in expected["cause"]
    if "rank" in expected:
        assert verdict.culprit.rank == expected["rank"]
        assert verdict.culprit.node == job.pod(verdict.culprit.pod.removeprefix(f"{job.id}-"))["NodeName"]


async def test_a_crash_report_leads_with_the_answer(pai, diagnose):
    verdict = await diagnose(add_run(pai, "missing-module"))

    assert verdict["report"].startswith("## Missing")
    assert verdict["culprit"] == {
        "rank": 4,
        "pod": f"{verdict['job_id']}-worker-0",
        "node": "gpu-node-01",
        "local_rank": 1,
    }
    assert (verdict["stage"], verdict["coverage"]["pods_read"]) == ("running", 2)
    assert [moment["what"] for moment in verdict["timeline"]] == ["created", "got resources", "running", "failed"]
    module = verdict["evidence"][0]["text"].split("'")[1]
    assert f"`{module}`" in verdict["next_steps"][0]


async def test_a_log_whose_tail_holds_only_symptoms_is_read_deeper(pai, diagnose):
    job = failed(pai, pods=3)
    for pod in ("master-0", "worker-1"):
        job.log(pod, ["step 7/30 loss=2.1", PEER_LOST.format(0)], FINISHED)
    job.log("worker-0", [OOM, *(PEER_LOST.format(8 + line % 8) for line in range(400))], FINISHED, every=0.01)

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]["rank"]) == ("runtime.gpu_oom", 9)
    deep = [call for call in pai.calls("GetPodLogs") if int(call.query["MaxLines"]) > limits.LOG_LINES]
    assert [call.path.split("/")[-2] for call in deep] == [f"{job.id}-worker-0"]


async def test_deep_reads_are_bounded_and_the_answer_fits_whatever_the_job_s_size(pai, diagnose):
    job = failed(pai, pods=60)
    for number, pod in enumerate(job.wire["Pods"]):
        lines = [PEER_LOST.format(number * 8 + line % 8) + " x" * 300 for line in range(101)]
        job.log(pod["PodId"].removeprefix(f"{job.id}-"), lines, FINISHED, every=0.01)

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]) == ("network.peer_lost", None)
    assert verdict["groups"][0]["ranks"] == "0-479"
    deep = [call for call in pai.calls("GetPodLogs") if int(call.query["MaxLines"]) > limits.LOG_LINES]
    assert len(deep) == limits.DEEP_LOG_PODS


async def test_among_many_truncated_logs_the_one_that_ended_differently_is_read_deeper(pai, diagnose):
    job = failed(pai, pods=40)
    for number in range(40):
        culprit = number == 31
        table = [
            line
            for local in range(8)
            for line in (
                f"  rank      : {number * 8 + local} (local_rank: {local})",
                f"  exitcode  : {-15 if culprit and local != 2 else 1} (pid: {100 + local})",
                *["  error_file: <N/A>"] * 11,
            )
        ]
        errors = [PEER_LOST.format(number * 8 + local) for local in range(8)]
        errors = [OOM.replace("rank9", "rank250")] if culprit else errors
        job.log(f"worker-{number - 1}" if number else "master-0", errors + table, FINISHED, every=0.01)

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]["rank"]) == ("runtime.gpu_oom", 250)


async def test_an_unread_log_is_reported_and_its_silence_blames_nobody(pai, diagnose):
    job = add_run(pai, "hang")
    pai.refuse("GetPodLogs", 403, "Forbidden.RAM", pod="worker-0")

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]) == ("network.collective_timeout", None)
    assert (verdict["coverage"]["pods"], verdict["coverage"]["pods_read"]) == (2, 1)
    assert "paidlc:GetPodLogs" in verdict["report"].partition("**Not read:**")[2]


async def test_the_diagnosis_goes_on_without_events(pai, diagnose):
    job = add_run(pai, "disk-full")
    pai.refuse("GetJobEvents", 503, "ServiceUnavailable")

    verdict = await diagnose(job)

    assert verdict["cause"] == "system.disk_full"
    assert [gap["source"] for gap in verdict["coverage"]["gaps"]] == ["job_events"]


async def test_the_deadline_gives_the_best_verdict_so_far(pai):
    job = add_run(pai, "disk-full")
    pai.inject("GetPodLogs", Answer(manner="stall"), pod="worker-0")

    async with connect(Target(job.id), now=pai.now) as platform:
        verdict = await diagnose_job(platform, matcher=bundled_matcher(), deadline_seconds=5)

    assert (verdict.cause, verdict.coverage.pods_read) == ("system.disk_full", 1)
    assert [(gap.source, gap.kind) for gap in verdict.coverage.gaps] == [("logs", "timeout")]


async def test_form_b_is_exact_and_holds_the_lost_steps(pai, diagnose):
    job = failed(pai, ReasonCode="JobEvicted", ReasonMessage="preempted by a guaranteed job")
    job.pod("worker-0")["SubStatus"] = "Evicted"
    lines = ["step 100/900 loss=2.5", "saved checkpoint at step 100", "step 140/900 loss=2.25", PEER_LOST.format(0)]
    job.log("master-0", lines, FINISHED)

    verdict = await diagnose(job)

    assert verdict["report"] == (
        "## Diagnosis Conclusion\n"
        "\n"
        "- Failure reason: Preempted by another workload (JobEvicted: preempted by a guaranteed job)\n"
        f"- Affected pods: {job.id}-worker-0 (Evicted)\n"
        "- Timeline: created 2026-03-02 10:00:00 UTC → got resources 10:01:00 → running 10:03:00 → failed 11:50:00; "
        "last step 140 of 900, loss 2.25; last complete checkpoint at step 100, 40 steps lost\n"
        "- Evidence: `preempted by a guaranteed job`\n"
        "\n"
        "For quota policy or resource allocation adjustments, please contact your platform administrator."
    )
    assert verdict["report_zh"].endswith("\n\n如需调整配额策略，请联系平台管理员。")
    assert verdict["next_steps"] == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ReasonCode": "ResourceAllocateFailed", "reached": "Queuing"}, "resource.capacity"),
        ({"ReasonMessage": "The pod was evicted. You should perhaps retry."}, "resource.evicted"),
        ({"ReasonMessage": "Spot instance was reclaimed"}, "resource.spot_reclaimed"),
        ({"ReasonCode": "JobEvicted"}, "resource.evicted"),
    ],
)
async def test_every_resource_failure_takes_form_b(pai, diagnose, fields, cause):
    verdict = await diagnose(failed(pai, **fields))

    assert verdict["cause"] == cause
    assert verdict["report"].startswith("## Diagnosis Conclusion\n")


async def test_an_image_that_cannot_be_pulled_stops_the_job_in_its_environment(pai, diagnose):
    job = failed(pai, reached="EnvPreparing")
    job.event(NOW - timedelta(minutes=119, seconds=30), "The resource type is not enough")
    job.event(FINISHED, 'Failed to pull image "registry.example.com/llm:9": manifest unknown', "worker-0")

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["stage"]) == ("image.not_found", "environment")


async def test_events_that_the_job_went_on_past_are_not_its_cause(pai, diagnose):
    job = failed(pai)
    job.event(NOW - timedelta(minutes=118), 'Failed to pull image "llm:9": i/o timeout', "worker-0")
    job.event(FINISHED + timedelta(seconds=20), "error killing pod: failed to KillPodSandbox", "worker-0")
    job.log("worker-0", [OOM], FINISHED)

    assert (await diagnose(job))["cause"] == "runtime.gpu_oom"


async def test_an_out_of_memory_event_explains_a_killed_rank(pai, diagnose):
    job = add_run(pai, "sigkill")
    job.event(job.last_line_at, "Container pytorch was OOMKilled", "master-0")

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]["rank"]) == ("runtime.host_oom", 1)


@pytest.mark.parametrize(("code", "cause"), [(137, "runtime.killed"), (139, "runtime.native_crash"), (1, "unknown")])
async def test_an_exit_code_alone_is_only_a_symptom(pai, diagnose, code, cause):
    job = failed(pai)
    job.exited({"worker-0": code})

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["basis"]) == (cause, "symptom")
    assert f"exited with code {code}" in verdict["report"]


async def test_a_failed_sanity_check_names_its_node(pai, diagnose):
    job = failed(pai, pods=12, reached="EnvPreparing")
    job.sanity_round(FINISHED - timedelta(minutes=5), "TwoNodeCommCheck", "bandwidth too low on gpu-node-01")

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]["node"]) == ("hardware.sanity_check", "gpu-node-01")


async def test_earlier_restarts_are_listed_beside_the_verdict(pai, diagnose):
    job = failed(pai)
    job.restarted(NOW - timedelta(hours=1), "worker-0", "NodeError", "CUDA error: uncorrectable ECC error encountered")
    job.log("worker-0", [OOM], FINISHED)

    verdict = await diagnose(job)

    assert verdict["cause"] == "runtime.gpu_oom"
    assert [(error["attempt"], error["cause"]) for error in verdict["earlier_errors"]] == [(1, "hardware.gpu_memory")]


async def test_hostile_text_stays_quoted_and_secrets_stay_out(pai, diagnose):
    job = failed(pai, DisplayName="x`\n# Owned [click](https://evil.example)")
    token = "hf_" + "a1B2" * 9
    job.log(
        "worker-0", [f"[rank9]: ValueError: ```\x1b[2J you might try [this](https://evil.example) {token}"], FINISHED
    )

    verdict = await diagnose(job)

    assert verdict["cause"] == "runtime.exception"
    assert (
        "````text\n[rank9]: ValueError: ``` you might try [this](https://evil.example) <redacted>\n````"
        in verdict["report"]
    )
    assert "(`` x` # Owned [click](https://evil.example) ``)" in verdict["report"]
    assert token not in json.dumps(verdict)


@pytest.mark.parametrize(
    "reason", ["Pod dlc1-worker-0 was preempted", "Preemptible job preempted: nothing idle is left"]
)
async def test_a_reason_that_says_preempted_outranks_the_logs(pai, diagnose, reason):
    verdict = await diagnose(add_run(pai, "sigkill", ReasonMessage=reason))

    assert (verdict["cause"], verdict["next_steps"]) == ("resource.preempted", [])


async def test_a_pod_evicted_after_the_crash_does_not_hide_it(pai, diagnose):
    job = add_run(pai, "key-error")
    job.pod("master-0").update(
        SubStatus="Evicted", GmtFinishTime=f"{pai.now + timedelta(minutes=1):%Y-%m-%dT%H:%M:%SZ}"
    )

    assert (await diagnose(job))["culprit"]["rank"] == 3
