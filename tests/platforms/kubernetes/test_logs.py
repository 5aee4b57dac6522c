from datetime import timedelta

import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes.calls import GPU_OOM, PEER_LOST, ago, answer, diagnose, refusal
from trainsleuth.platforms.kubernetes import api


def shown(pod, *options):
    result = answer("show", "logs", pod.id, *options)
    return [line.partition(" ")[2] for line in result["lines"]], result


@pytest.fixture
def ticking(kube):
    """A pod that has logged a line every ten seconds for two hours, and the time of each line."""
    bed.node(kube)
    start = ago(hours=2).replace(microsecond=0)
    times = [start + timedelta(seconds=10 * number) for number in range(700)]
    pod = bed.pod(kube).run(start).log_timed([(time, b"line %d" % number) for number, time in enumerate(times)])
    return pod, [time.isoformat() for time in times]


@pytest.mark.parametrize(
    ("since", "until", "first", "last", "truncated"),
    [(690, None, 690, 699, False), (20, 30, 20, 30, False), (20, 400, 301, 400, True), (None, 40, 0, 40, False)],
)
def test_a_period_gives_its_newest_lines(ticking, since, until, first, last, truncated):
    pod, times = ticking
    options = [word for flag, at in (("--since", since), ("--until", until)) if at for word in (flag, times[at])]
    lines, result = shown(pod, *options)
    assert (lines, result["truncated"]) == ([f"line {number}" for number in range(first, last + 1)], truncated)


def test_a_period_too_large_to_read_through_still_ends_at_its_end(ticking, monkeypatch):
    monkeypatch.setattr(api, "LOG_BYTES", 1000)
    pod, times = ticking
    lines, result = shown(pod, "--until", times[400])
    assert (lines, result["truncated"]) == ([f"line {number}" for number in range(397, 401)], True)


def test_another_container_and_an_earlier_run(kube):
    bed.node(kube)
    pod = bed.pod(kube, sidecars=["istio-proxy"], init=["download"], restartPolicy="OnFailure").run()
    pod.log("fetched", "download").log("proxying", "istio-proxy").log("first run").exit(1).start().log("second run")
    asked = [[], ["--attempt", 1], ["--attempt", -1], ["-c", "istio-proxy"], ["-c", "download"]]
    assert [shown(pod, *each)[0] for each in asked] == [
        *(["second run"], ["first run"], ["first run"], ["proxying"], ["fetched"])
    ]
    assert "istio-proxy, main, download" in refusal("show", "logs", pod.id, "-c", "absent")[1]


@pytest.mark.parametrize("loops", [False, True])
def test_each_piece_of_evidence_opens_on_its_own_line(kube, loops):
    bed.nodes(kube, 2)
    job = bed.pytorch_job(kube, restartPolicy="OnFailure" if loops else "Never")
    for pod, log in zip(job.run(), (PEER_LOST, GPU_OOM), strict=True):
        pod.log(log).crash_loop(restarts=0) if loops else pod.log(log).exit(1)
    evidence = [each for each in diagnose(job)["evidence"] if each.get("open")]
    assert evidence
    for each in evidence:
        arguments = {name: value for name, value in each["open"]["arguments"].items() if name != "job_id"}
        options = [word for name, value in arguments.items() for word in (f"--{name.replace('_', '-')}", value)]
        assert any(each["text"][-60:] in line for line in answer("show", "logs", job.id, *options)["lines"])
