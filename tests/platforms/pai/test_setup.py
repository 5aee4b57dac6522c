import pytest

from tests.support.pai import JOB_ID, KEY_ID, QUOTA_ID, SECRET, make_diagnosis, make_job, make_quota
from tests.support.pai.calls import opened
from trainsleuth.model.base import Phrase


async def check(job_id=None):
    async with opened(job_id, platform="pai") as platform:
        return await platform.check_setup()


def having(setup, outcome):
    return [permission.action for permission in setup.permissions if permission.outcome == outcome]


async def test_every_action_is_probed_once_on_the_newest_job(pai):
    pai.add(make_job(quota=QUOTA_ID))
    pai.add(make_quota()).diagnoses[JOB_ID] = make_diagnosis()
    pai.refuse("GetPodLogs", 404, "100700008", "No permission")
    pai.refuse("ListNodes", 500, "InternalError")
    setup = await check()
    assert (setup.credentials, setup.region, setup.problem) == (
        Phrase("setup.environment", temporary=False),
        "cn-hangzhou",
        None,
    )
    assert (having(setup, "denied"), having(setup, "failed")) == (["paidlc:GetPodLogs"], ["pai:ListNodes"])
    assert len(having(setup, "permitted")) == 12
    assert "paistudio:GetQuotaWorkloadDiagnosis" in having(setup, "permitted")
    assert len([request for request in pai.requests if request.action != "ListNodes"]) == 13
    assert not any(value in repr(setup) for value in (KEY_ID, SECRET))


async def test_a_diagnosis_refused_for_a_job_out_of_the_queue_proves_nothing(pai):
    pai.add(make_job(quota=QUOTA_ID))
    pai.add(make_quota())
    assert having(await check(), "not_checked") == ["paistudio:GetQuotaWorkloadDiagnosis"]


async def test_without_a_job_only_the_listings_are_checked(pai):
    setup = await check()
    assert having(setup, "permitted") == ["paidlc:ListJobs", "paidlc:ListEcsSpecs", "pai:ListQuotas"]
    assert len(having(setup, "not_checked")) == 11


async def test_a_named_job_serves_when_listing_is_denied(pai):
    pai.add(make_job())
    pai.refuse("ListJobs", 403, "Forbidden.RAM")
    setup = await check(JOB_ID)
    assert (having(setup, "denied"), len(having(setup, "permitted"))) == (["paidlc:ListJobs"], 8)


@pytest.mark.parametrize(
    ("changes", "problem", "found_credentials", "requests"),
    [
        ({"ACCESS_KEY_ID": "", "ACCESS_KEY_SECRET": ""}, "error.no_credentials", False, 0),
        ({"REGION_ID": ""}, "error.no_region", True, 0),
        ({"ACCESS_KEY_ID": "unknown-key"}, "error.key_rejected", True, 1),
    ],
)
async def test_what_stops_everything_is_reported_once(pai, monkeypatch, changes, problem, found_credentials, requests):
    for name, value in changes.items():
        monkeypatch.setenv(f"ALIBABA_CLOUD_{name}", value)
    setup = await check()
    assert (setup.problem.key, bool(setup.credentials), len(pai.requests)) == (problem, found_credentials, requests)
