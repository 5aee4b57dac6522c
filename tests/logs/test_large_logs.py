"""Logs of a few megabytes, which are skimmed. The verdict must be what reading every line would give."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.logs import OOM, PEER_LOST, crash, steps, torchrun_end, watchdog
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.diagnosis.files import diagnose_files
from trainsleuth.logs.digest import Source
from trainsleuth.logs.scanner import digest_log
from trainsleuth.reports.guard import guard

NCCL_INFO = ["node-1:88:88 [0] NCCL INFO AllReduce: opCount 5a sendbuff 0x7f00 count 1024 datatype 7"] * 20_000


def test_the_one_telling_line_is_found_in_the_middle_with_its_number_and_the_last_step(diagnose):
    verdict = diagnose([*steps(1, 40_000), *crash(5, OOM), *NCCL_INFO, *crash(0, PEER_LOST)])

    assert (verdict["rank"], verdict["evidence"][0]["line"], verdict["progress"]["last_step"]) == (5, 40_004, 40_000)


def test_an_anchor_that_ends_like_the_ordinary_lines_is_still_found(diagnose):
    ordinary = ["samples seen so far in this run | global batch size: 512 | micro batch size: 4"] * 120_000
    error = "AssertionError: global batch size (100) is not divisible by micro batch size (8)"

    assert diagnose([*ordinary, f"[rank1]: {error}", *NCCL_INFO])["cause"] == "config.argument"


def test_the_first_nan_is_found_in_the_middle(diagnose):
    verdict = diagnose([*steps(1, 30_000), *steps(30_001, 60_000, "nan")])

    assert (verdict["cause"], verdict["evidence"][0]["line"]) == ("runtime.numerics", 30_001)


def test_the_last_of_many_checkpoints_is_found(diagnose):
    log = [
        line for end in range(100, 30_001, 100) for line in (*steps(end - 99, end), f"Saved checkpoint at step {end}")
    ]

    verdict = diagnose([*log, *steps(30_001, 60_000), *crash(0, OOM)])

    assert (verdict["progress"]["checkpoint_step"], verdict["progress"]["steps_lost"]) == (30_000, 30_000)


def test_a_repeated_warning_hides_nothing(diagnose):
    warnings = [f"WARNING sample {number}: OSError: image file is truncated" for number in range(20_000)]

    assert diagnose([*warnings, *crash(5, OOM), *warnings])["rank"] == 5


def test_the_silent_rank_is_found_among_thousands(diagnose):
    codes = [-15 if rank == 2711 else -6 for rank in range(4000)]
    log = [*steps(1, 9), *(watchdog(rank) for rank in range(4000) if rank != 2711), *torchrun_end(codes, first=0)]

    assert diagnose(log)["rank"] == 2711


@pytest.mark.parametrize("filler", ["a", " ", "[rank1]: ", "Error: ", "1/1 [", 'File "', "token=", "\x1b[", "0"])
def test_a_ten_megabyte_line_is_read_and_cut_around_what_matters(diagnose, filler):
    padding = filler * (5_000_000 // len(filler))

    verdict = diagnose([f"{padding} {OOM} {padding}"])

    assert verdict["cause"] == "runtime.gpu_oom"
    assert "CUDA out of memory" in verdict["evidence"][0]["text"]


def test_memory_does_not_grow_with_a_log_in_which_every_line_is_a_new_error():
    words = (f"{number:o}".translate(str.maketrans("01234567", "ghijklmn")) for number in range(10**6))
    sizes = []

    def pieces():
        for _ in range(16):
            yield "".join(f"ValueError: {next(words)} {'x' * 200}\n" for _ in range(1000))
            sizes.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    digest_log(Source("train.log"), pieces(), bundled_matcher())
    tracemalloc.stop()

    # The bounded caches are full after 11,000 lines. The lines after them come to 900 kB.
    assert sizes[15] - sizes[11] < 100_000


FRAGMENTS = [
    *crash(1, OOM), *crash(2, PEER_LOST), *torchrun_end([-15, -9], first=1), *steps(1, 2), watchdog(0),
    "During handling of the above exception, another exception occurred:", "Saving checkpoint at step 5",
    '{"log": 5}', '{"log": "\\ud800"}', "2026-13-45 99:00:00 x", "0001-01-01T00:00:00+08:00 x", "step 1 loss=1e999",
]  # fmt: skip


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=20), max_size=30), min_size=1, max_size=3))
@settings(max_examples=200)
def test_any_jumble_of_lines_gets_a_valid_report(logs):
    digests = [
        digest
        for number, lines in enumerate(logs)
        for digest in digest_log(Source(f"{number}.log", str(number)), ["\n".join(lines)], bundled_matcher())
    ]

    assert guard(diagnose_files(digests, []), "en").data["broken_rule"] is None
