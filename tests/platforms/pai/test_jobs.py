import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.pai import JOB_ID, NOW, Answer, make_job
from tests.support.pai.calls import opened, read_job
from tests.support.pai.jobs import stamp
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import JobFilter, Resources, Restart
from trainsleuth.platforms.pai.dlc_wire import JobItem
from trainsleuth.platforms.pai.jobs import translate_job
from trainsleuth.platforms.pai.values import resources
from trainsleuth.platforms.pai.windows import lifetime
from trainsleuth.platforms.recording import ResolvedTarget

CREATED = NOW - timedelta(hours=2)
INSTANCE = "ecs.gn7e-c16g1.32xlarge"


def translate(wire):
    return translate_job(JobItem.model_validate(wire), ResolvedTarget(platform="pai", region="cn-beijing"), {})


def minutes(count):
    return CREATED + timedelta(minutes=count)


async def test_a_failed_job_is_read_with_its_times_pods_and_links(pai):
    pai.add(make_job("Failed", pods=3, quota="quota1")).exited({"worker-1": 137})
    job = await read_job()
    assert (job.phase, job.reason_code, job.stated_cause, job.has_quota) == ("failed", "JobFailed", None, True)
    assert (job.created_at, job.scheduled_at, job.running_at, job.finished_at) == tuple(map(minutes, (0, 1, 3, 63)))
    assert job.reason_message == f"PyTorchJob {JOB_ID} failed because 1 replica(s) failed."
    assert [(pod.id.removeprefix(JOB_ID), pod.node_rank, pod.node, pod.exit_code) for pod in job.pods] == [
        ("-master-0", 0, "gpu-node-00", None),
        ("-worker-0", 1, "gpu-node-01", None),
        ("-worker-1", 2, "gpu-node-02", 137),
    ]
    assert (job.demand("gpu"), job.demand("memory_gib")) == (24, 2400)
    page = f"https://pai.console.aliyun.com/?regionId=cn-hangzhou&workspaceId=12345#/dlc/jobs/{JOB_ID}"
    assert (job.links.overview, job.links.monitor) == (f"{page}/overview", f"{page}/monitor")


@pytest.mark.parametrize(
    ("phase", "statuses"),
    [
        ("queued", "Creating Queuing"),
        ("starting", "Bidding Dequeued WaitingConfig EnvPreparing SanityChecking"),
        ("running", "Running Restarting"),
        ("stopped", "Stopping Stopped"),
        ("succeeded", "Succeeded SucceededReserving"),
        ("failed", "Failed FailedReserving"),
        ("unknown", "Hibernating"),
    ],
)
def test_a_status_gives_the_phase_and_is_kept(phase, statuses):
    for status in statuses.split():
        job = translate({"Status": status})
        assert (job.phase, job.status) == (phase, status)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("ResourceAllocateFailed", "resource.capacity"),
        ("JobEvicted", "resource.evicted"),
        ("InvalidParameter", "config.argument"),
        ("JobFailed", None),
        ("StoppedByUser", None),
    ],
)
def test_only_some_reason_codes_state_a_cause(code, cause):
    assert translate({"ReasonCode": code}).stated_cause == cause


@pytest.mark.parametrize("history", [{}, {"StatusHistory": None}])
@pytest.mark.parametrize(("status", "reached"), [("Stopped", "Queuing"), ("Queuing", None), ("Bidding", None)])
def test_a_submitted_job_that_never_left_the_queue_has_no_scheduled_time(status, reached, history):
    job = translate(make_job(status, reached=reached, **history).wire)
    assert (job.scheduled_at, job.running_at) == (None, None)


def test_without_a_history_the_pods_date_the_end_of_the_queue():
    job = translate(make_job("Failed", reached="EnvPreparing", StatusHistory=[]).wire)
    assert (job.scheduled_at, job.running_at) == (minutes(1), None)


def test_zero_times_are_unset_and_a_running_job_has_no_end():
    job = translate({"Status": "Running", "GmtRunningTime": "0001-01-01T00:00:00Z", "GmtFailedTime": stamp(NOW)})
    assert (job.running_at, job.finished_at) == (None, None)


def ranks(specs, *names):
    pods = [{"PodId": f"{JOB_ID}-{name}", "Type": "Worker"} for name in names]
    job = translate({"JobSpecs": [{"Type": role, "PodCount": count} for role, count in specs.items()], "Pods": pods})
    return [(pod.id.removeprefix(f"{JOB_ID}-"), pod.node_rank) for pod in job.pods]


def test_the_master_is_rank_zero_and_the_aimaster_has_no_rank():
    workers = [f"worker-{index}" for index in range(11)]
    expected = [(name, rank) for rank, name in enumerate(["master-0", *workers])]
    assert ranks({"Worker": 12}, "aimaster-0", *sorted(workers), "master-0") == [*expected, ("aimaster-0", None)]


def test_a_pod_missing_from_the_list_does_not_shift_the_others():
    assert ranks({"Worker": 4}, "worker-2", "master-0") == [("master-0", 0), ("worker-2", 3)]
    assert ranks({"Master": 1, "Worker": 2}, "worker-1") == [("worker-1", 2)]


@pytest.mark.parametrize("message", ["the image is missing", "128", '{"overview": ', "[1]", '{"other": 1}'])
def test_a_reason_that_is_not_the_known_json_is_kept_as_text(message):
    assert translate({"ReasonMessage": message}).reason_message == message


def test_a_reason_in_words_joins_the_overview_and_is_no_exit_code():
    job = make_job("Failed")
    job.exited({"master-0": "OOMKilled"})
    translated = translate(job.wire)
    assert translated.reason_message.endswith("failed. (OOMKilled)")
    assert translated.pods[0].exit_code is None


def test_an_exit_from_before_a_restart_belongs_to_the_earlier_pod():
    job = make_job()
    job.restarted(minutes(30), "master-0", "Crash", "exit 1")
    entry = {"time": str(int(minutes(29).timestamp())), "pods": {"Master": [0]}, "reason": "1"}
    job.wire["ReasonMessage"] = json.dumps({"overview": "Restarted.", "content": [entry]})
    translated = translate(job.wire)
    pod = translated.pods[0]
    assert (pod.exit_code, pod.earlier[0].exit_code, pod.earlier[0].node_rank) == (None, 1, 0)
    assert translated.restarts.records == [
        Restart(number=1, time=minutes(30), reason="Crash", message="exit 1", pod=pod.id, node="gpu-node-00")
    ]


def monitoring(flags):
    return {"Settings": {"EnableErrorMonitoringInAIMaster": True, "ErrorMonitoringArgs": flags}}


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        ({"RestartTimes": "2/10"} | monitoring("--max-num-of-job-restart=5"), (2, "RestartTimes", 10, "RestartTimes")),
        ({"RestartTimes": 1} | monitoring("--max-num-of-job-restart 5"), (1, "RestartTimes", 5, "ErrorMonitoringArgs")),
        ({"RestartTimes": "0/0"}, (0, "RestartTimes", None, None)),
        ({"RestartTimes": "0/1000000"}, (0, "RestartTimes", 1_000_000, "RestartTimes")),
        ({"RestartRecord": [{"JobRestartCount": "4"}, {"JobRestartCount": 3}]}, (4, "RestartRecord", None, None)),
        ({"Pods": [{"HistoryPods": [{}, {}]}, {}]}, (2, "HistoryPods", None, None)),
        (monitoring("--enable-job-restart=True"), (None, None, 3, "default")),
        (monitoring("--enable-job-restart false"), (None, None, None, None)),
        (monitoring("--enable-job-restart true --max-num-of-job-restart=0"), (None, None, None, None)),
    ],
)
def test_restarts_come_from_the_best_source_and_name_it(wire, expected):
    restarts = translate(wire).restarts
    assert (restarts.count, restarts.count_source, restarts.budget, restarts.budget_source) == expected


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        ({"ResourceId": "rg123"}, ("rg123", False, False)),
        ({"ResourceId": "", "JobSpecs": [{"UseSpotInstance": "true"}]}, (None, False, True)),
        ({"ResourceId": "quota1", "Settings": {"OversoldType": "AcceptQuotaOverSold"}}, ("quota1", True, True)),
        ({"ResourceId": "quota1", "Settings": {"OversoldType": "ForbiddenQuotaOverSold"}}, ("quota1", True, False)),
    ],
)
def test_the_pool_and_whether_it_can_be_taken_back(wire, expected):
    job = translate(wire)
    assert (job.pool_id, job.has_quota, job.preemptible) == expected


@pytest.mark.parametrize(("text", "gib"), [("100Gi", 100), ("2Ti", 2048), ("512MiB", 0.5), ("64", 64), (str(2**31), 2)])
def test_memory_is_read_in_gib(text, gib):
    assert resources("x", "500m", text) == Resources(gpu=None, cpu=0.5, memory_gib=gib)


async def test_an_instance_type_is_looked_up_and_stays_unknown_when_that_fails(pai):
    pai.add(make_job(instance_type=INSTANCE))
    assert (await read_job()).roles[0].per_pod == Resources(gpu=8, cpu=128, memory_gib=1000)
    pai.refuse("ListEcsSpecs", 403, "Forbidden.RAM")
    job = await read_job()
    assert (job.roles[0].instance_type, job.demand("gpu")) == (INSTANCE, None)


def test_one_odd_field_costs_only_itself():
    job = translate({"Priority": "", "UserId": 7, "Settings": "", "Pods": [None, {"PodId": "p", "HistoryPods": ""}]})
    assert (job.priority, job.user_id, [pod.id for pod in job.pods]) == (None, "7", ["p"])


ODD = st.sampled_from([None, "", "x", "²", -1, 10**30, 1e400, True, [], [None], {}, "9999-12-31T23:59:59Z", "1" * 13])


@settings(max_examples=200)
@given(st.data())
def test_no_odd_value_in_any_field_breaks_the_translation(data):
    job = make_job("Failed")
    job.restarted(minutes(30), "master-0", "Crash")
    job.exited({"master-0": 1})
    wire = job.wire
    parts = [wire, wire["Settings"], wire["JobSpecs"][0], wire["JobSpecs"][0]["ResourceConfig"]]
    parts += [*wire["Pods"], *wire["StatusHistory"], *wire["RestartRecord"]]
    for part in parts:
        for key in data.draw(st.lists(st.sampled_from(sorted(part)), max_size=2)):
            part[key] = data.draw(ODD)
    window = lifetime(translate(wire), None, NOW)
    assert window.start < window.latest < window.end


async def test_jobs_are_listed_newest_first_across_pages_however_old(pai):
    pai.max_page_size = 3
    for age in range(9):
        pai.add(
            make_job("Failed" if age % 2 else "Running", job_id=f"dlcage{age}", created=NOW - timedelta(days=5 * age))
        )
    async with opened(None) as platform:
        newest, running = (
            await platform.list_jobs(JobFilter(), 4),
            await platform.list_jobs(JobFilter(status=" rUNNING"), 50),
        )
        with pytest.raises(TrainsleuthError, match="bad_status"):
            await platform.list_jobs(JobFilter(status="runing"), 50)
    assert ([job.id[-1] for job in newest.jobs], newest.total) == (list("0123"), 9)
    assert ([job.id[-1] for job in running.jobs], running.total) == (list("02468"), 5)


async def test_a_page_that_repeats_ends_the_listing(pai):
    pai.inject("ListJobs", Answer(body={"Jobs": [{"JobId": "dlcsame"}], "TotalCount": "500"}))
    async with opened(None) as platform:
        listed = await platform.list_jobs(JobFilter(), 50)
    assert (len(listed.jobs), listed.total, len(pai.requests)) == (1, 500, 2)
