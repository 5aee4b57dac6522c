from datetime import timedelta

import pytest

from tests.support.dumps import ALL_REDUCE, LOADING, faulthandler, py_spy
from tests.support.logs import steps
from tests.support.pai import NOW, make_job
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.diagnosis.idle_gpus import compare_gpus
from trainsleuth.model.telemetry import PodUtilisation
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.operations.supplied import read_supplied
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.recording import Recorder, Recording
from trainsleuth.reports.guard import guard

PODS = ("master-0", "worker-0", "worker-1", "worker-2")


def silent(pai, minutes, gpus=()):
    job = pai.add(make_job(pods=4))
    job.log("master-0", steps(1, 30), NOW - timedelta(minutes=minutes, seconds=1))
    for pod, use in zip(PODS, gpus, strict=False):
        job.utilisation(pod, NOW, use, 70)
    return job


async def test_a_hang_fetches_gpu_figures_unasked_and_keeps_the_whole_notice(pai, diagnose):
    job = silent(pai, 40, gpus=(100, 100, 87, 99))

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.stalled", job.pod("worker-1")["PodId"])
    assert "87% in use, against 100% on the other 3" in verdict["report"]
    assert verdict["health"]["utilisation"] is None
    assert verdict["report"].endswith("do not support fetching runtime utilization data directly.")


@pytest.mark.parametrize(("minutes", "throughput", "hang"), [(7, "good", "warning"), (40, "not_rated", "bad")])
async def test_a_speed_from_before_a_hang_is_not_rated_good(pai, diagnose, minutes, throughput, hang):
    verdict = await diagnose(silent(pai, minutes))

    assert [each["rating"] for each in verdict["health"]["dimensions"][:2]] == [throughput, hang]
    assert ("No current speed; the last steps logged ran at" in verdict["report"]) == (hang == "bad")


async def test_a_short_silence_tells_of_the_pod_without_blaming_it(pai, diagnose):
    verdict = await diagnose(silent(pai, 7, gpus=(100, 100, 0, 100)))

    assert (verdict["cause"], verdict["culprit"]) == ("none", None)
    assert "the one pod whose GPUs differ" in verdict["report"]


async def test_without_dumps_or_figures_the_report_gives_the_commands(pai, diagnose):
    verdict = await diagnose(silent(pai, 40))

    assert verdict["culprit"] is None
    for command in ("py-spy dump --nonblocking --pid $p", "faulthandler.register(", "TORCH_NCCL_DUMP_ON_TIMEOUT=1"):
        assert command in verdict["report"] and command in verdict["report_zh"]


@pytest.mark.parametrize(
    ("figures", "odd"),
    [
        ((100, 100, 87.5), 2),
        ((0, 0, 100, 0), 2),
        ((100, 0), 1),
        ((100, 87.5), None),
        ((100, 95, 100), None),
        ((100, 0, 0, 100), None),
        ((90, 75, 60, 30), None),
        ((100, None, None), None),
    ],
)
def test_a_pod_differs_only_when_the_others_agree(figures, odd):
    pods = [PodUtilisation(pod=str(at), gpu=80, gpu_latest=figure) for at, figure in enumerate(figures)]

    assert compare_gpus(pods)[0] == (None if odd is None else str(odd))


async def test_a_recording_without_the_figures_has_no_gap(pai, tmp_path):
    job, recorder = silent(pai, 40, gpus=(100, 100, 0, 100)), Recorder()
    async with connect(Target(job.id), recorder=recorder, now=pai.now) as platform:
        await diagnose_job(platform, matcher=bundled_matcher())
    recorder.exchanges = [each for each in recorder.exchanges if each.request.action != "GetJobMetrics"]
    recorder.save(tmp_path / "old.json")

    async with connect(Target(job.id), replay=[Recording.load(tmp_path / "old.json")]) as platform:
        verdict = await diagnose_job(platform, matcher=bundled_matcher())

    assert (verdict.cause, verdict.culprit, verdict.coverage.gaps) == ("runtime.stalled", None, [])


async def with_dumps(pai, job, folder):
    for at, pod in enumerate(PODS):
        dump = py_spy(LOADING if pod == "worker-1" else ALL_REDUCE)
        (folder / f"{job.pod(pod)['PodId']}.txt").write_text(f"RANK={at}\n{dump}", encoding="utf-8")
    async with connect(Target(job.id), now=pai.now) as platform:
        supplied = read_supplied([str(folder)], None, bundled_matcher())
        answer = guard(await diagnose_job(platform, matcher=bundled_matcher(), supplied=supplied), "en")
    assert answer.data["broken_rule"] is None
    return {**answer.data, "report": answer.text}


async def test_dumps_given_beside_a_silent_job_name_the_rank_pod_and_node(pai, tmp_path):
    job = silent(pai, 7)

    verdict = await with_dumps(pai, job, tmp_path)

    pod = job.pod("worker-1")
    assert verdict["culprit"] == {"rank": 2, "pod": pod["PodId"], "node": pod["NodeName"], "local_rank": None}
    assert (verdict["progress"]["last_step"], verdict["health"]["dimensions"][1]["rating"]) == (30, "bad")


async def test_dumps_of_a_job_that_still_prints_blame_no_one(pai, tmp_path):
    verdict = await with_dumps(pai, silent(pai, 0), tmp_path)

    assert (verdict["cause"], verdict["culprit"], verdict["stacks"]["frame"]) == ("none", None, None)
    assert "do not show a hang that lasts" in verdict["report"]


async def test_dumps_that_ranks_print_are_no_output_and_are_read_past_the_tail(pai, diagnose):
    job = pai.add(make_job(pods=2))
    stamped = [f"{NOW - timedelta(minutes=8):%Y-%m-%dT%H:%M:%S}Z {line}" for line in steps(1, 30)]
    job.log("master-0", stamped, NOW - timedelta(minutes=8))
    for first, pod in (0, "master-0"), (12, "worker-0"):
        ranks = range(first, first + 12)
        dumps = ((rank, faulthandler(LOADING if rank == 12 else ALL_REDUCE, rank)) for rank in ranks)
        lines = [f"[rank{rank}]: {line}" for rank, dump in dumps for line in dump.splitlines()]
        job.log(pod, lines, NOW - timedelta(seconds=5), every=0.001)

    verdict = await diagnose(job)

    assert (verdict["culprit"]["rank"], verdict["stacks"]["processes"]) == (12, 24)
