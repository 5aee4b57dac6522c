"""Every operation on every platform, under each fault: the answer is the same, or it says what was not read."""

import random
from urllib.parse import urlsplit

import pytest

from tests.support import faults

LASTING = {
    **{name: getattr(faults, name) for name in ("throttle", "unavailable", "bad_gateway", "reset", "cut")},
    **{name: getattr(faults, name) for name in ("stall", "trickle", "oversized", "login_page")},
    "redirect": faults.status(302, headers={"Location": "/elsewhere"}),
    "expired": faults.status(401),
    "denied": faults.status(403),
}
# These pass for replies, so nothing can say that they were missed.
MISLEADING = {
    "malformed": faults.malformed,
    "vanished": faults.status(404),
    "empty": faults.status(200, {}),
    "list": faults.status(200, [1]),
    "deep": faults.status(200, b"[" * 100_000),
    "binary": faults.status(200, bytes(range(256))),
}


@pytest.fixture
def brief(monkeypatch):
    """Gives up sooner, for faults that no retry gets past."""
    monkeypatch.setattr("trainsleuth.platforms.gate.ATTEMPTS", 1)
    monkeypatch.setattr("trainsleuth.platforms.transport.REPLY_BYTES", 2**20)


def path_of(request):
    return urlsplit(request.target).path


def a_third_of_the_paths(seed):
    return lambda request: random.Random(f"{seed} {path_of(request)}").random() < 1 / 3


def assert_no_bug(results):
    for name, result in results.items():
        text = result.content[0].text
        assert "This is a bug" not in text and "withheld" not in text, f"{name}: {text}"
        assert not (result.structured_content or {}).get("broken_rule"), f"{name}: {text}"


def assert_honest(results, calm):
    """A verdict that differs from the calm one has gaps, blames nobody else, and clears no job that is in trouble."""
    assert_no_bug(results)
    for name, result in results.items():
        verdict, truth = result.structured_content, calm[name].structured_content
        if result.is_error or "culprit" not in verdict:
            continue
        report = f"{name}: {verdict['report']}"
        if (verdict["cause"], verdict["culprit"]) != (truth["cause"], truth["culprit"]):
            assert verdict["coverage"]["gaps"] or (verdict["queue"] or {}).get("diagnosis_api"), report
        for key, value in (verdict["culprit"] or {}).items():
            assert value in (None, (truth["culprit"] or {}).get(key)), report
        assert verdict["cause"] != "none" or truth["cause"] == "none", report


async def test_with_a_fifth_of_all_requests_failing_every_answer_is_the_same(world):
    calm = await world.ask()
    assert_no_bug(calm)
    assert [
        each for each in ("crashed", "queued", "starting") if calm[each].structured_content["cause"] == "unknown"
    ] == []
    for seed in range(2):
        world.proxy.clear()
        world.proxy.flaky(0.2, seed=seed)
        shaken = await world.ask()
        for name in calm:
            assert shaken[name].content[0].text == calm[name].content[0].text
            assert shaken[name].structured_content == calm[name].structured_content
    assert len(world.proxy.injected) > 10


async def test_whichever_source_stays_down_the_verdict_says_so_and_blames_nobody_else(world, brief):
    for story, question in world.diagnoses.items():
        world.proxy.clear()
        world.proxy.requests.clear()
        calm = await world.ask({story: question})
        for path in sorted(set(map(path_of, world.proxy.requests))):
            world.proxy.clear()
            world.proxy.inject(faults.unavailable, lambda request, path=path: path_of(request) == path)
            print(path)
            assert_honest(await world.ask({story: question}), calm)


async def test_no_lasting_fault_gives_a_traceback_a_hang_or_a_wrong_culprit(world, brief, monkeypatch):
    calm = await world.ask()
    for name, fault in (LASTING | MISLEADING).items():
        monkeypatch.setattr(
            "trainsleuth.platforms.transport.REQUEST_SECONDS", 1 if name in ("stall", "trickle") else 10
        )
        world.proxy.clear()
        world.proxy.inject(fault, a_third_of_the_paths(name))
        print(name)
        results = await world.ask()
        assert_no_bug(results)
        if name in LASTING:
            assert_honest(results, calm)


async def test_with_the_whole_platform_down_each_tool_says_why(world, brief, monkeypatch):
    monkeypatch.setattr("trainsleuth.platforms.transport.REQUEST_SECONDS", 0.2)
    for fault in LASTING.values():
        world.proxy.clear()
        world.proxy.inject(fault)
        results = await world.ask()
        assert_no_bug(results)
        assert not results.pop("check_setup").structured_content["ready"]
        assert [name for name, result in results.items() if not result.is_error] == []


async def test_credentials_that_expire_at_any_point_leave_gaps(world, brief):
    for story, question in world.diagnoses.items():
        world.proxy.clear()
        world.proxy.requests.clear()
        calm = await world.ask({story: question})
        total = len(world.proxy.requests)
        for accepted in {total // 3, 2 * total // 3, total - 1}:
            world.proxy.clear()
            world.proxy.inject(LASTING["expired"], after=accepted)
            assert_honest(await world.ask({story: question}), calm)
