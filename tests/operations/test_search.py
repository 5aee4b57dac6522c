import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.demos import RUNS, add_run
from tests.support.pai import NOW, make_job
from tests.support.tools import answer, call, error
from trainsleuth.bundled import BUNDLED
from trainsleuth.diagnosis.excerpts import BREAK, Selection, select_lines
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.platforms.recording import Recording

END = NOW - timedelta(minutes=5)
CASES = sorted(path.name for path in RUNS.iterdir() if any(path.glob("input/*-master-0.log")))


def numbered(count, **special):
    return [special.get(f"n{number}", f"line {number}") for number in range(count)]


async def test_a_search_reaches_past_the_newest_hundred_lines_and_shows_context(pai):
    job = pai.add(make_job())
    job.log("worker-0", numbered(1900, n7="A [weird] (error.*", n900="a [WEIRD] (error.* again"), END)

    result = await answer(
        "get_pod_logs", job_id=job.id, pod_id="worker-0", contains="[weird] (error.*", context_lines=1
    )

    assert result["lines"] == [
        *("line 6", "A [weird] (error.*", "line 8", "--"),
        *("line 899", "a [WEIRD] (error.* again", "line 901"),
    ]
    assert (result["matches"], result["truncated"]) == (2, False)


async def test_a_search_says_how_deep_it_went_and_until_reaches_older_lines(pai):
    job = pai.add(make_job())
    job.log("master-0", numbered(3000, n5="needle"), END)

    missed = await answer("get_pod_logs", job_id=job.id, contains="needle")
    until = (END - timedelta(seconds=2000)).isoformat()
    found = await answer("get_pod_logs", job_id=job.id, contains="needle", until=until)

    assert (missed["lines"], missed["matches"], missed["truncated"]) == ([], 0, True)
    assert "None of the newest 2000 lines contains `needle`. Older lines were not searched" in missed["text"]
    assert "needle" in found["lines"]


async def test_many_matches_still_give_at_most_a_hundred_lines_the_newest(pai):
    job = pai.add(make_job())
    job.log("master-0", [f"{'loss' if number % 10 == 0 else 'x'} {number}" for number in range(1000)], END)

    result = await answer("get_pod_logs", job_id=job.id, contains="loss", max_lines=500)

    assert len(result["lines"]) <= 100
    assert (result["matches"], result["lines"][-4], result["truncated"]) == (100, "loss 990", True)


@given(st.lists(st.booleans(), max_size=60), st.integers(0, 8), st.integers(1, 40))
def test_an_excerpt_is_in_order_within_its_limit_and_has_the_newest_match(hits, context, limit):
    lines = [f"{number} {'hit' if hit else 'miss'}" for number, hit in enumerate(hits)]

    excerpt = select_lines(lines, Selection(None, "hit", context, limit))

    shown = [line for line in excerpt.lines if line != BREAK]
    assert len(excerpt.lines) <= limit
    assert shown == [line for line in lines if line in shown]
    assert [line for line in shown if "hit" in line][-1:] == [line for line in lines if "hit" in line][-1:]


async def test_a_rank_is_found_by_the_gpu_counts_and_other_ranks_are_left_out(pai):
    job = pai.add(make_job(pods=40))
    job.log("worker-29", ["[rank243]: mine", "[rank244]: not mine", "launcher"], END)

    result = await answer("get_pod_logs", job_id=job.id, rank=243)

    assert (result["pod_id"], result["lines"]) == (f"{job.id}-worker-29", ["[rank243]: mine", "launcher"])


async def test_the_logs_outrank_the_gpu_counts_in_placing_a_rank(pai):
    job = add_run(pai, "disk-full", gpus=8)

    assert (await answer("get_pod_logs", job_id=job.id, rank=4))["pod_id"] == f"{job.id}-worker-0"
    assert "rank 99" in await error("get_pod_logs", job_id=job.id, rank=99)


async def test_an_attempt_is_an_earlier_pod(pai):
    job = pai.add(make_job())
    for number in (1, 2):
        job.log("master-0", [f"attempt {number}"], NOW - timedelta(minutes=61 - number * 10))
        job.restarted(NOW - timedelta(minutes=60 - number * 10), "master-0", "Error")
    job.log("master-0", ["attempt 3"], END)

    for asked, number in ((1, 1), (2, 2), (3, 3), (-1, 2), (None, 3)):
        assert (await answer("get_pod_logs", job_id=job.id, attempt=asked))["lines"] == [f"attempt {number}"]
    assert "attempts 1 to 3" in await error("get_pod_logs", job_id=job.id, attempt=4)


async def test_an_attempt_is_a_part_of_one_log_where_the_launcher_restarted(pai):
    job = add_run(pai, "restart-fails-differently")

    whole, first, second = [
        (await answer("get_pod_logs", job_id=job.id, attempt=number, contains="step"))["matches"]
        for number in (None, 1, 2)
    ]

    assert first > 0 < second and first + second == whole


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"since": "yesterday-ish"}, "is not a time"),
        ({"since": "1h", "until": "2h"}, "The period is empty"),
        ({"contains": "x" * 1001}, "at most 1000 characters"),
    ],
)
async def test_a_search_that_makes_no_sense_is_refused_with_the_reason(pai, arguments, words):
    assert words in await error("get_pod_logs", job_id=pai.add(make_job()).id, **arguments)


async def opened_evidence(settings, **arguments):
    verdict = (await call("diagnose_job", settings, **arguments)).structured_content
    for item in verdict["evidence"]:
        opened = await call(item["open"]["tool"], settings, **item["open"]["arguments"])
        assert not opened.is_error, opened.content[0].text
        if item["open"]["tool"] == "get_pod_logs":
            assert any(item["text"].strip("…")[:40] in line for line in opened.structured_content["lines"]), item
        elif item["open"]["tool"] != "diagnose_gpu_node":
            assert json.dumps(item["text"][-30:])[1:-1] in json.dumps(opened.structured_content), item
    return verdict["evidence"]


@pytest.mark.parametrize("case", CASES[::4])
async def test_each_piece_of_evidence_opens_on_its_line(pai, case):
    assert await opened_evidence(None, job_id=add_run(pai, case).id)


@pytest.mark.parametrize("name", ["crashed", "hung", "preempted", "kubernetes"])
async def test_the_evidence_of_a_recording_opens_too(name):
    assert await opened_evidence(Settings(replay=[Recording.load(BUNDLED / "demos" / f"{name}.json")]))
