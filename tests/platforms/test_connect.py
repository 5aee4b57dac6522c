import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pai import JOB_ID, make_job
from tests.support.pai.calls import failure, read_job
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.pai.account import checked_region
from trainsleuth.platforms.pai.opening import parse_target

URL = f"https://pai.console.aliyun.com/?regionId=cn-beijing&workspaceId=777#/dlc/jobs/{JOB_ID}/overview"


@pytest.mark.parametrize("pasted", [f" {JOB_ID}\n", f'"{JOB_ID}"', f"`{JOB_ID}`", f"“{JOB_ID}”\u200b", JOB_ID.upper()])
def test_a_pasted_id_is_cleaned(pasted):
    assert parse_target(Target(pasted)) == Target(JOB_ID)


@pytest.mark.parametrize(
    "url",
    [
        URL,
        f"<{URL}>",
        URL.replace("&", "&amp;").removeprefix("https://"),
        f"https://pai.console.aliyun.com/?spm=a.b#/dlc/jobs/{JOB_ID}?regionId=cn-beijing&workspaceId=777",
        f"https://pai.console.aliyun.com/?regionId=cn-beijing&workspaceId=777#/job/detail?jobId={JOB_ID}",
    ],
)
def test_a_console_url_gives_the_id_region_and_workspace(url):
    assert parse_target(Target(url)) == Target(JOB_ID, region="cn-beijing", workspace="777")


def test_the_older_form_of_id_is_accepted():
    assert parse_target(Target("dlc-20210126170216-abc1def2")).job_id == "dlc-20210126170216-abc1def2"


async def test_the_region_argument_outranks_the_url_which_outranks_the_environment(pai):
    pai.add(make_job())
    assert (await read_job(URL, region="us-west-1")).region == "us-west-1"
    assert (await read_job(URL)).region == "cn-beijing"
    assert (await read_job(platform="PAI")).region == "cn-hangzhou"


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ({"job_id": f"{JOB_ID}/../tokens"}, "bad_job_id"),
        ({"job_id": "https://pai.console.aliyun.com/#/dlc/jobs"}, "bad_job_id"),
        ({"job_id": "dlc" + "a" * 100_000}, "bad_job_id"),
        ({"region": "example.invalid/"}, "bad_region"),
        ({"region": "hangzhou"}, "bad_region"),
        ({"workspace": "1&x=2"}, "bad_workspace"),
        ({"platform": "slurm"}, "unknown_platform"),
    ],
)
async def test_a_bad_target_is_named_briefly_and_sends_nothing(pai, target, kind):
    error = await failure(**target)
    assert (error.kind, pai.requests) == (kind, [])
    assert len(repr(error)) < 200


async def test_a_key_pasted_in_place_of_an_id_is_not_echoed(pai):
    assert (await failure("LTAI" + "5tAb" * 5)).details == {"value": "<redacted>"}


@given(st.text() | st.text("cn-a.:/@#\n1", max_size=10))
def test_no_region_leaves_the_vendors_domain(region):
    try:
        label = checked_region(region)
    except TrainsleuthError as error:
        assert error.kind in ("bad_region", "no_region")
    else:
        assert label.isascii()
        assert label.replace("-", "").isalnum()
