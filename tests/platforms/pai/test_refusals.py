import pytest

from tests.support.pai import JOB_ID, KEY_ID, Answer
from tests.support.pai.calls import failure


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (404, {"Code": "InvalidAccessKeyId.NotFound"}, "key_rejected"),
        (400, {"Code": "InvalidSecurityToken.Expired"}, "token_expired"),
        (400, {"Code": "InvalidSecurityToken.Malformed"}, "key_rejected"),
        (400, {"Code": "InvalidTimeStamp.Expired"}, "clock_skew"),
        (403, {"Code": "Forbidden.RAM"}, "permission_denied"),
        (400, {"code": "OperationForbidden"}, "permission_denied"),
        (404, {"Code": 100700008}, "permission_denied"),
        (404, {"Code": "NoPermissionError"}, "permission_denied"),
        (404, {"Code": "NotFound", "message": "No permission: denied by RAM"}, "permission_denied"),
        (400, {"Code": "NotFound"}, "job_not_found"),
        (404, b"", "job_not_found"),
        (404, {"Code": "InvalidApi.NotFound"}, "api_unavailable"),
        (400, {"Code": "InvalidParameter"}, "request_rejected"),
        (400, {"Code": "Throttling.User"}, "throttled"),
        (429, b"slow down", "throttled"),
        (503, {"Code": "ServiceUnavailable"}, "server_error"),
        (502, b"<html><body>Bad Gateway</body></html>", "server_error"),
        (403, b"<!DOCTYPE html><p>Blocked by the proxy", "not_json"),
        (404, b"<html>nginx</html>", "not_json"),
        (400, b"<?xml version='1.0'?><Error><Code>Forbidden.RAM</Code></Error>", "permission_denied"),
    ],
)
async def test_a_refusal_is_named_for_its_cause(pai, status, body, kind):
    pai.inject("GetJob", Answer(status, body))
    error = await failure()
    assert (error.kind, error.http_status) == (kind, status)


async def test_a_denial_names_the_ram_action_and_prefers_the_platforms_own(pai):
    pai.refuse("GetJob", 403, "Forbidden.RAM", times=1, accessDeniedDetail={"AuthAction": "pai:GetJob"})
    pai.refuse("GetJob", 403, "Forbidden.RAM")
    assert (await failure()).details["ram_action"] == "pai:GetJob"
    assert (await failure()).details["ram_action"] == "paidlc:GetJob"


async def test_an_unknown_job_names_the_region_searched(pai):
    error = await failure(region="eu-central-1")
    assert (error.kind, error.details["job_id"], error.details["region"]) == ("job_not_found", JOB_ID, "eu-central-1")


async def test_a_wrong_secret_is_rejected_and_the_echoed_request_is_scrubbed(pai, monkeypatch):
    monkeypatch.setenv("ALIBABA_CLOUD_ACCESS_KEY_SECRET", "wrong-secret")
    monkeypatch.setenv("ALIBABA_CLOUD_SECURITY_TOKEN", "sts-value")
    error = await failure()
    assert (error.kind, error.details["code"]) == ("key_rejected", "SignatureDoesNotMatch")
    assert "host:<redacted> x-acs-accesskey-id:<redacted>" in error.message
    assert not any(value in repr(error) for value in (KEY_ID, "sts-value"))
