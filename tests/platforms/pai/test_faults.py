"""The faults that are PAI's own. Those of every platform are in `tests/faults`."""

import json
from datetime import timedelta

import pytest

from tests.support import demos, faults, tools
from tests.support.pai import KEY_ID, NOW, REGION, SECRET, make_job
from tests.support.pai.server import environment
from trainsleuth.platforms.pai.paging import MAX_PAGES


@pytest.fixture
def proxy(pai, monkeypatch):
    with faults.FaultProxy(f"http://{pai.address}") as started:
        for name, value in environment(started.address).items():
            monkeypatch.setenv(name, value)
        yield started


def never_ending(key, id_field):
    """Every page has one item that no page had before, and promises more."""
    first = []

    def change(page, number):
        first[:] = first or page[key][:1]
        return page | {key: [first[0] | {id_field: f"dlcendless{number:06}"}], "TotalCount": 10**9}

    return faults.edited(change)


def gaps(verdict):
    return {(gap["source"], gap["kind"]) for gap in verdict["coverage"]["gaps"]}


@pytest.mark.parametrize(
    "fault",
    [faults.unavailable, faults.stall, faults.malformed, faults.login_page, faults.status(404), faults.status(200, {})],
    ids=["unavailable", "stall", "malformed", "login_page", "vanished", "empty"],
)
async def test_a_rank_is_not_blamed_for_silence_in_a_log_that_stays_unreadable(pai, proxy, impatient, fault):
    job = demos.hung(pai)
    silent = (await tools.answer("diagnose_job", job_id=job.id))["culprit"]["pod"]
    proxy.inject(fault, f"{silent}/logs")

    verdict = await tools.answer("diagnose_job", job_id=job.id)

    assert (verdict["culprit"], verdict["basis"]) == (None, "symptom")


async def test_a_pod_that_vanishes_midway_is_a_gap(pai, proxy):
    job = demos.crashed(pai)
    calm = await tools.answer("diagnose_job", job_id=job.id)
    other = next(pod for pod in job.wire["Pods"] if pod["PodId"] != calm["culprit"]["pod"])
    proxy.inject(faults.when(lambda: job.wire["Pods"].remove(other)), f"{other['PodId']}/logs", times=1)

    verdict = (await tools.call("diagnose_job", job_id=job.id)).structured_content

    assert (verdict["cause"], verdict["culprit"]) == (calm["cause"], calm["culprit"])
    assert verdict["coverage"]["unread_pods"] == [other["PodId"]]


@pytest.mark.parametrize("is_renewed", [True, False])
async def test_a_token_that_expires_midway_is_read_again_from_the_profile(
    pai, proxy, monkeypatch, scratch_home, is_renewed
):
    def issue(token):
        keys = {"access_key_id": KEY_ID, "access_key_secret": SECRET, "sts_token": token}
        config = {"current": "sts", "profiles": [{"name": "sts", "mode": "StsToken", "region_id": REGION, **keys}]}
        (scratch_home / ".aliyun/config.json").write_text(json.dumps(config), encoding="utf-8")

    def expire():
        issue("second-token" if is_renewed else "first-token")
        pai.token = "second-token"

    for part in ("ID", "SECRET"):
        monkeypatch.delenv(f"ALIBABA_CLOUD_ACCESS_KEY_{part}")
    (scratch_home / ".aliyun").mkdir()
    issue("first-token")
    job, pai.token = demos.crashed(pai), "first-token"
    calm = await tools.answer("diagnose_job", job_id=job.id)
    proxy.inject(faults.when(expire), "/logs", times=1)

    verdict = (await tools.call("diagnose_job", job_id=job.id)).structured_content

    if is_renewed:
        assert (verdict["cause"], verdict["culprit"], gaps(verdict)) == (calm["cause"], calm["culprit"], set())
    else:
        assert ("logs", "token_expired") in gaps(verdict)


@pytest.mark.parametrize("manner", ["repeat", "never end"])
@pytest.mark.parametrize(
    ("route", "key", "id_field", "action"),
    [
        ("/nodes[?]", "Nodes", "NodeName", "ListNodes"),
        ("/activeuserusages[?]", "QuotaUserUsage", "UserId", "ListQuotaActiveUserUsages"),
    ],
)
async def test_a_quota_listing_that_does_not_end_is_a_gap(pai, proxy, manner, route, key, id_field, action):
    job, pai.max_page_size = demos.queued(pai), 2
    proxy.inject(faults.repeated() if manner == "repeat" else never_ending(key, id_field), route)

    verdict = (await tools.call("diagnose_job", job_id=job.id)).structured_content

    assert (action, "incomplete_listing") in gaps(verdict)
    assert len(proxy.injected) <= MAX_PAGES


@pytest.mark.parametrize("manner", ["repeat", "never end"])
async def test_a_job_list_that_does_not_end_is_given_up_and_said_to_be_partial(pai, proxy, manner):
    for number in range(5):
        pai.add(make_job(job_id=f"dlcjob{number:010}", created=NOW - timedelta(hours=number + 1)).owned_by("nobody2"))
    pai.max_page_size = 2
    proxy.inject(faults.repeated() if manner == "repeat" else never_ending("Jobs", "JobId"), "/jobs[?]")

    result = await tools.call("list_jobs", platform="pai", user="nobody")

    assert "The search is partial" in result.content[0].text
    assert len(proxy.injected) <= MAX_PAGES
