"""The official SDKs, on loopback, as the judge of our signatures, our requests and the stand-in's field names."""

import re

import pytest
from alibabacloud_pai_dlc20201203 import client as dlc_client
from alibabacloud_pai_dlc20201203 import models as dlc_models
from alibabacloud_paistudio20220112 import client as studio_client
from alibabacloud_paistudio20220112 import models as studio_models
from alibabacloud_tea_openapi.utils_models import Config

from tests.support.pai import JOB_ID, KEY_ID, NOW, QUOTA_ID, REGION, SECRET, make_job, make_quota
from tests.support.pai.calls import opened
from trainsleuth.model.job import JobFilter
from trainsleuth.model.usage import UsageQuery
from trainsleuth.platforms.pai import routes, signer

SDKS = {"dlc": (dlc_client, dlc_models), "studio": (studio_client, studio_models)}
PUBLISHED = [route for route in routes.ROUTES if route is not routes.DIAGNOSIS]


def sdk_call(pai, route, ids, query):
    client, models = SDKS[route.service]
    config = Config(
        access_key_id=KEY_ID,
        access_key_secret=SECRET,
        security_token=pai.token,
        endpoint=pai.address,
        protocol="http",
        region_id=REGION,
    )
    method = getattr(client.Client(config), re.sub(r"(?<=.)([A-Z])", r"_\1", route.action).lower())
    method(*ids, getattr(models, f"{route.action}Request")().from_map(query))
    return pai.requests[-1]


@pytest.fixture
async def traffic(pai):
    """Our own requests for every published action."""
    job = pai.add(make_job(quota=QUOTA_ID, instance_type="ecs.gn7e-c16g1.32xlarge"))
    job.restarted(NOW, "worker-0", "Hang", "no output")
    job.sanity_round(NOW, "DeviceCheck", "bad GPU")
    job.utilisation("master-0", NOW, 90, 70)
    job.sidecars["metrics"] = []
    job.on_idle_resources().preempted(NOW)
    job.log("master-0", ["step 1"], NOW)
    pai.add(make_job("Failed", job_id="dlcfailed")).exited({"master-0": 1})
    quota = pai.add(make_quota())
    quota.hold("dsw-1", 1, "bob", NOW)
    quota.enqueue("dlcahead", 8)
    quota.enqueue(JOB_ID, 16, Code="roleMaximumResource", Reason="Over the role's limit")
    async with opened(workspace="12345") as platform:
        job = await platform.job()
        await platform.list_jobs(JobFilter(), 5)
        await platform.list_jobs(JobFilter(status="running"), 5)
        await platform.list_jobs(JobFilter(name="llm", user="alice", since=NOW, until=NOW), 5)
        await platform.list_jobs(JobFilter(mine=True, user="200000000000000001"), 5)
        await platform.workloads(UsageQuery(since=NOW))
        await platform.pod_log(job, job.pods[0].model_copy(update={"container": "metrics"}), 100)
        await platform.job_events(job, 50)
        await platform.pod_events(job, job.pods[0], 20)
        await platform.pod_log(job, job.pods[0], 100)
        await platform.sanity_checks(job)
        await platform.utilisation(job)
        await platform.queue_facts(job.model_copy(update={"phase": "queued"}))


def test_the_signer_matches_a_vector_computed_by_the_sdk():
    headers = {
        "host": "pai-dlc.cn-hangzhou.aliyuncs.com",
        "x-acs-action": "GetJobEvents",
        "x-acs-version": "2020-12-03",
        "x-acs-date": "2026-01-02T03:04:05Z",
        "x-acs-signature-nonce": "n1",
        "x-acs-content-sha256": signer.EMPTY_BODY_HASH,
    }
    query = {"StartTime": "2026-01-01T00:00:00Z", "MaxEventsNum": "50"}
    assert signer.authorization("testid", "testsecret", "/api/v1/jobs/dlcabc/events", query, headers) == (
        f"ACS3-HMAC-SHA256 Credential=testid,SignedHeaders={';'.join(sorted(headers))},"
        "Signature=7e41be94c924cb948c968f4a7fd68b635bdd653f086a3678d393d971265ca437"
    )


@pytest.mark.parametrize("token", [None, "synthetic/sts+token=="])
@pytest.mark.parametrize("route", [routes.LIST_JOBS, routes.WORKLOADS], ids=["dlc", "studio"])
def test_the_signer_agrees_with_the_sdk(pai, route, token):
    pai.token = token
    pai.add(make_quota())
    sent = sdk_call(
        pai, route, [QUOTA_ID] if route is routes.WORKLOADS else [], {"Status": "a b+*~/训练", "PageSize": 5}
    )
    names = re.search("SignedHeaders=([^,]+)", sent.headers["authorization"])[1].split(";")
    signed = {name: sent.headers[name] for name in names}
    assert signer.authorization(KEY_ID, SECRET, sent.path, sent.query, signed) == sent.headers["authorization"]


@pytest.mark.parametrize("route", PUBLISHED, ids=lambda route: route.action)
def test_the_sdk_sends_the_same_requests(pai, traffic, route):
    assert pai.calls(route.action)
    for ours in pai.calls(route.action):
        ids = re.fullmatch(re.sub(r"{\w+}", "([^/]+)", route.path), ours.path).groups()
        theirs = sdk_call(pai, route, ids, ours.query)
        assert (theirs.method, theirs.action, theirs.path, theirs.query) == (
            ours.method,
            ours.action,
            ours.path,
            ours.query,
        )
        assert theirs.headers["x-acs-version"] == ours.headers["x-acs-version"]


def names(data, prefix=""):
    if isinstance(data, list):
        return {name for item in data for name in names(item, prefix)}
    if isinstance(data, dict):
        return {name for key, item in data.items() for name in {prefix + key} | names(item, f"{prefix}{key}.")}
    return set()


def known_to_sdk(route, body):
    return names(getattr(SDKS[route.service][1], f"{route.action}ResponseBody")().from_map(body).to_map())


@pytest.mark.parametrize("route", PUBLISHED, ids=lambda route: route.action)
def test_the_sdk_knows_every_field_that_the_stand_in_serves(pai, traffic, route):
    for request in pai.calls(route.action):
        body = pai.answer(request.action, request.headers["x-acs-version"], request.path, request.query)
        assert names(body) - known_to_sdk(route, body) == set()


def filled(schema, definitions):
    """A value in which every field of a JSON schema is present."""
    if "$ref" in schema:
        return filled(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return filled(schema["anyOf"][0], definitions)
    if "items" in schema:
        return [filled(schema["items"], definitions)]
    return {name: filled(part, definitions) for name, part in schema.get("properties", {}).items()} or 1


@pytest.mark.parametrize("route", [r for r in PUBLISHED if r is not routes.GET_JOB], ids=lambda route: route.action)
def test_the_sdk_knows_every_field_that_we_read(route):
    schema = route.reply.model_json_schema()
    body = filled(schema, schema.get("$defs"))
    if route is routes.SANITY_CHECKS:
        body = {"SanityCheckResults": [body["SanityCheckResults"]]}
    known = known_to_sdk(route, body)
    if route is routes.LIST_JOBS:
        # One model of ours reads both forms of a job.
        known |= {f"Jobs.{name}" for name in known_to_sdk(routes.GET_JOB, body["Jobs"][0])}
    assert names(body) - known == set()
