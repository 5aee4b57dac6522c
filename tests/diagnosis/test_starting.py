from datetime import timedelta

from tests.support.pai import NOW, make_job


def starting(pai, minutes, status="EnvPreparing"):
    return pai.add(make_job(status, created=NOW - timedelta(minutes=minutes + 1)))


async def test_a_preparing_job_says_which_step_it_waits_on_and_for_how_long(pai, diagnose):
    job = starting(pai, 12)
    job.event(NOW - timedelta(minutes=9), "pod sub status changed from ImagePulling to WaitingForRun", "master-0")

    verdict = await diagnose(job)

    assert (verdict["scenario"], verdict["cause"]) == ("starting", "none")
    assert verdict["summary"] == f"The job is starting: in step `ImagePulling` for 12 min (pod `{job.id}-worker-0`)"


async def test_a_start_that_takes_too_long_is_unknown_not_healthy(pai, diagnose):
    verdict = await diagnose(starting(pai, 90))

    assert (verdict["cause"], verdict["waiting"]["seconds"]) == ("unknown", 5400)


async def test_an_error_that_holds_up_the_start_is_its_cause(pai, diagnose):
    job = starting(pai, 12)
    job.event(NOW - timedelta(minutes=9), 'Failed to pull image "llm:9": 401 Unauthorized', "worker-0")

    verdict = await diagnose(job)

    assert (verdict["cause"], verdict["culprit"]["node"]) == ("image.unauthorized", "gpu-node-01")
    assert "**Waiting:** in step `ImagePulling` for 12 min" in verdict["report"]


async def test_an_error_that_the_pod_got_past_is_not(pai, diagnose):
    job = starting(pai, 12)
    job.event(NOW - timedelta(minutes=9), 'Failed to pull image "llm:9": 401 Unauthorized', "worker-0")
    job.event(NOW - timedelta(minutes=5), "pod sub status changed from ImagePulling to WaitingForRun", "worker-0")

    assert (await diagnose(job))["cause"] == "none"


async def test_a_job_without_pods_waits_in_its_status(pai, diagnose):
    verdict = await diagnose(starting(pai, 7, "Bidding"))

    assert verdict["waiting"]["step"] == "Bidding"


async def test_a_start_whose_events_cannot_be_read_is_not_called_free_of_errors(pai, diagnose):
    job = pai.add(make_job("EnvPreparing", created=NOW - timedelta(minutes=5)))
    assert (await diagnose(job))["cause"] == "none"
    pai.refuse("GetPodEvents", 500, "InternalError")

    verdict = await diagnose(job)

    assert verdict["cause"] == "unknown"
    assert "no error" not in verdict["report"]
