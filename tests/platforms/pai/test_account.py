import json
import shlex
import sys
import time
from types import SimpleNamespace

import pytest

from tests.support.pai import JOB_ID, KEY_ID, SECRET, make_job
from tests.support.pai.calls import failure, read_job
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.account import find_account

KEYS = {"access_key_id": KEY_ID, "access_key_secret": SECRET}


@pytest.fixture
def configure(pai, scratch_home, monkeypatch):
    """Leaves only profiles as a source. The first one written is current, and is named dev unless it says otherwise."""
    for name in ("ACCESS_KEY_ID", "ACCESS_KEY_SECRET", "REGION_ID"):
        monkeypatch.delenv(f"ALIBABA_CLOUD_{name}")
    pai.add(make_job())

    def write(*profiles, encoding="utf-8"):
        path = scratch_home / ".aliyun" / "config.json"
        path.parent.mkdir(exist_ok=True)
        profiles = [{"name": "dev", "mode": "AK", "region_id": "cn-beijing", **profile} for profile in profiles]
        path.write_text(json.dumps({"current": profiles[0]["name"], "profiles": profiles}), encoding=encoding)
        return path

    return write


@pytest.mark.parametrize(
    ("profile", "token"),
    [
        ({"sts_token": "left-over"}, None),
        ({"mode": "StsToken", "sts_token": "sts-value"}, "sts-value"),
        ({"mode": "OAuth", "sts_token": "sts-value", "sts_expiration": time.time() + 86400}, "sts-value"),
    ],
)
async def test_stored_keys_are_used_without_the_library_or_a_write(pai, configure, monkeypatch, profile, token):
    monkeypatch.setitem(sys.modules, "alibabacloud_credentials", None)
    pai.token = token
    path = configure(KEYS | profile, encoding="utf-8-sig")
    before = path.read_bytes()
    assert (await read_job()).region == "cn-beijing"
    assert path.read_bytes() == before


async def test_a_renewed_token_is_picked_up_by_the_next_call(pai, configure):
    pai.token = "new-value"
    configure(KEYS | {"mode": "StsToken", "sts_token": "old-value"})
    assert (await failure()).kind == "token_expired"
    configure(KEYS | {"mode": "StsToken", "sts_token": "new-value"})
    assert (await read_job()).id == JOB_ID


async def test_a_named_profile_outranks_the_environment_which_outranks_the_current_profile(configure, monkeypatch):
    configure(KEYS | {"access_key_id": "of-dev"}, KEYS | {"name": "prod", "access_key_id": "of-prod"})
    assert (await find_account(None, None)).credentials.key_id == "of-dev"
    monkeypatch.setenv("ALIBABA_CLOUD_PROFILE", "prod")
    assert (await find_account(None, None)).credentials.key_id == "of-prod"
    monkeypatch.setenv("ALIBABA_CLOUD_ACCESS_KEY_ID", " of-environment\n")
    monkeypatch.setenv("ALIBABA_CLOUD_ACCESS_KEY_SECRET", SECRET)
    monkeypatch.setenv("ALIBABA_CLOUD_REGION_ID", "us-west-1")
    account = await find_account(None, None)
    assert (account.credentials.key_id, account.region) == ("of-environment", "us-west-1")
    assert SECRET not in repr(account)
    assert (await find_account("dev", None)).credentials.key_id == "of-dev"


@pytest.mark.parametrize(
    ("profile", "kind"),
    [
        ({"access_key_id": KEY_ID}, "profile_incomplete"),
        (KEYS | {"mode": "StsToken"}, "profile_incomplete"),
        (KEYS | {"mode": "OAuth", "sts_token": "sts-value", "sts_expiration": 1}, "profile_expired"),
        ({"mode": "RsaKeyPair"}, "profile_unsupported"),
        ({"mode": "EcsRamRole"}, "profile_needs_library"),
        ({"mode": "ChainableRamRoleArn", "source_profile": "dev", "ram_role_arn": "arn"}, "profile_failed"),
        (KEYS | {"access_key_secret": "two\nlines"}, "garbled_credentials"),
        (KEYS | {"region_id": ""}, "no_region"),
    ],
)
async def test_an_unusable_profile_is_named_for_its_fault(pai, configure, monkeypatch, profile, kind):
    monkeypatch.setitem(sys.modules, "alibabacloud_credentials", None)
    configure(profile)
    assert ((await failure()).kind, pai.requests) == (kind, [])


async def test_absent_credentials_are_named_for_what_is_absent(configure, monkeypatch):
    assert (await failure()).kind == "no_credentials"
    configure(KEYS)
    unknown = await failure(profile="prod")
    assert (unknown.kind, unknown.details["choices"]) == ("profile_not_found", "dev")
    monkeypatch.setenv("ALIBABA_CLOUD_CLI_PROFILE_DISABLED", "true")
    assert (await failure()).kind == "no_credentials"
    monkeypatch.setenv("ALIBABA_CLOUD_ACCESS_KEY_ID", KEY_ID)
    assert (await failure()).details == {"variable": "ALIBABA_CLOUD_ACCESS_KEY_SECRET"}


async def test_a_broken_file_matters_only_when_it_is_needed(pai, configure, monkeypatch):
    configure(KEYS).write_text('{"profiles": [{"access_key_secret": "swordfish"', encoding="utf-8")
    error = await failure()
    assert (error.kind, "swordfish" in repr(error)) == ("profile_unreadable", False)
    for name, value in pai.env().items():
        monkeypatch.setenv(name, value)
    assert (await read_job()).id == JOB_ID


def printing(tmp_path, text):
    script = tmp_path / "keys.py"
    script.write_text(f"print({text!r})", encoding="utf-8")
    return {"mode": "External", "process_command": shlex.join([sys.executable, str(script)])}


async def test_an_external_profile_goes_through_the_library_and_is_not_rewritten(configure, tmp_path):
    path = configure(printing(tmp_path, json.dumps({"mode": "AK", **KEYS})))
    before = path.read_bytes()
    assert (await read_job()).id == JOB_ID
    assert path.read_bytes() == before


async def test_the_librarys_error_text_is_not_shown(configure, tmp_path):
    configure(printing(tmp_path, "swordfish"))
    assert (await failure()).details == {"profile": "dev", "mode": "External"}


@pytest.mark.parametrize(
    ("provider", "profile", "attribute", "expected"),
    [
        ("RamRoleArn", KEYS | {"mode": "RamRoleArn"}, "_role_arn", "arn"),
        ("RamRoleArn", {"mode": "ChainableRamRoleArn", "source_profile": "base"}, "_role_arn", "arn"),
        (
            "OIDCRoleArn",
            {"mode": "OIDC", "oidc_provider_arn": "p", "oidc_token_file": "f"},
            "_oidc_token_file_path",
            "f",
        ),
        ("EcsRamRole", {"mode": "EcsRamRole", "ram_role_name": "reader"}, "_role_name", "reader"),
        (
            "CloudSSO",
            dict.fromkeys(
                ["cloud_sso_sign_in_url", "cloud_sso_account_id", "cloud_sso_access_config", "access_token"], "v"
            )
            | {"mode": "CloudSSO", "cloud_sso_access_token_expire": int(time.time()) + 86400},
            "_access_config",
            "v",
        ),
    ],
)
async def test_other_modes_build_the_librarys_provider(configure, monkeypatch, provider, profile, attribute, expected):
    """The provider is real, and only its call to the network is replaced."""
    seen = []
    issued = SimpleNamespace(
        get_access_key_id=lambda: KEY_ID, get_access_key_secret=lambda: SECRET, get_security_token=lambda: None
    )
    monkeypatch.setattr(
        f"alibabacloud_credentials.provider.{provider}CredentialsProvider.get_credentials",
        lambda self: seen.append(getattr(self, attribute)) or issued,
    )
    monkeypatch.setattr("alibabacloud_credentials.utils.auth_util.environment_ecs_metadata_disabled", "false")
    configure(profile | {"ram_role_arn": "arn"}, KEYS | {"name": "base"})
    assert ((await read_job()).id, seen) == (JOB_ID, [expected])


@pytest.mark.parametrize(("endpoint_type", "suffix"), [("", ""), ("vpc", "-vpc")])
async def test_each_product_has_its_own_host_and_override(configure, monkeypatch, endpoint_type, suffix):
    configure(KEYS | {"endpoint_type": endpoint_type})
    account = await find_account(None, None)
    monkeypatch.delenv("TRAINSLEUTH_PAI_DLC_ENDPOINT")
    assert account.endpoint(routes.GET_JOB) == f"https://pai-dlc{suffix}.cn-beijing.aliyuncs.com"
    assert account.endpoint(routes.GET_QUOTA).host == "127.0.0.1"
    monkeypatch.delenv("TRAINSLEUTH_PAI_STUDIO_ENDPOINT")
    assert account.endpoint(routes.GET_QUOTA) == f"https://pai{suffix}.cn-beijing.aliyuncs.com"


@pytest.mark.parametrize(
    "form", ["{}", "ftp://{}", "http://li:swordfish@{}", "http://{}?a=b", "http://{}0000", "http://"]
)
async def test_a_bad_override_names_its_variable_and_not_its_value(pai, monkeypatch, form):
    monkeypatch.setenv("TRAINSLEUTH_PAI_DLC_ENDPOINT", form.format(pai.address))
    error = await failure()
    assert (error.kind, error.details) == ("bad_endpoint", {"variable": "TRAINSLEUTH_PAI_DLC_ENDPOINT"})
