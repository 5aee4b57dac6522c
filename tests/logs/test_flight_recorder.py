"""Synthetic dumps in NCCL's form. Those of real jobs, which use gloo, are in test_recorded_hangs.py."""

import json
import pickle
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.dumps import ALL_REDUCE, LOADING, call, calls, flight, own, py_spy
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Source
from trainsleuth.logs.pickles import load_plain
from trainsleuth.logs.structured import digest_dump
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.platforms.files import dumps

NAME = "nccl_trace_rank_{}"
WAITS, IDLE = calls(20, "all_reduce"), calls(20)
MISMATCH, STALLED = "runtime.collective_mismatch", "runtime.stalled"
TIMED_OUT = [*IDLE, call(21, done=False, retired=True)]
QUEUED = calls(20, *["all_reduce"] * 30)
CASES = {
    "never entered": ([WAITS, WAITS, IDLE, WAITS], MISMATCH, 2),
    "after the timeout": ([TIMED_OUT, IDLE, TIMED_OUT, TIMED_OUT], MISMATCH, 1),
    "the others have queued many more": ([QUEUED, QUEUED, QUEUED, IDLE], MISMATCH, 3),
    "never made a call": ([calls(0, "barrier")] * 3 + [[]], MISMATCH, 3),
    "another operation": ([WAITS, calls(20, "broadcast"), WAITS, WAITS], MISMATCH, 1),
    "another size": ([[*IDLE, call(21, done=False, size=7)], WAITS, WAITS, WAITS], MISMATCH, 0),
    "two against two": ([WAITS, WAITS, *[calls(20, "broadcast")] * 2], MISMATCH, None),
    "one went ahead alone": ([WAITS, IDLE, IDLE, IDLE], MISMATCH, None),
    "all entered": ([WAITS] * 4, STALLED, None),
    "sizes differ by design": (
        [[call(1, "all_to_all", done=False, size=size)] for size in (1, 1, 1, 9)],
        STALLED,
        None,
    ),
    "no dump": ([WAITS, WAITS, WAITS, None], STALLED, 3),
    "two without a dump": ([WAITS, None, WAITS, None], STALLED, None),
    "one absent and one without a dump": ([WAITS, IDLE, WAITS, None], MISMATCH, 1),
    "taken at different moments": ([calls(25, "all_reduce"), WAITS, IDLE, calls(23)], "unknown", None),
    "nothing open": ([IDLE] * 4, "unknown", None),
}


@pytest.mark.parametrize(("ranks", "cause", "rank"), CASES.values(), ids=CASES)
def test_a_rank_is_named_as_far_as_the_dumps_prove(diagnose_files, ranks, cause, rank):
    verdict = diagnose_files([None if entries is None else flight(entries) for entries in ranks], NAME)

    assert (verdict["cause"], verdict["rank"]) == (cause, rank)


def test_the_report_names_the_collective_and_where_it_was_called(diagnose_files):
    verdict = diagnose_files([flight(entries) for entries in (WAITS, WAITS, IDLE, WAITS)], NAME)

    assert verdict["summary"] == "Rank 2 never entered `all_reduce` number 21"
    assert "step (train.py:40)" in verdict["evidence"][1]["text"]
    assert [(wait["entered"], wait["absent"]) for wait in verdict["stacks"]["collectives"]] == [("0-1, 3", "2")]


def test_a_rank_that_is_late_because_it_waits_in_another_group_is_not_blamed(diagnose_files):
    groups = {"a": [0, 1], "b": [1, 2], "c": [2, 3]}
    ranks = [
        calls(5, "all_reduce", group="a"),
        [*calls(5, group="a"), *calls(9, "all_gather", group="b")],
        [*calls(9, group="b"), *calls(2, "all_reduce", group="c")],
        calls(2, group="c"),
    ]

    assert diagnose_files([flight(entries, groups) for entries in ranks], NAME)["rank"] == 3


def test_a_rank_that_called_two_groups_in_the_other_order_is_named(diagnose_files):
    groups = {"0": range(4), "1": range(4)}
    usual, odd = [*calls(3, group="1"), *WAITS], [*IDLE, *calls(3, "all_gather", group="1")]

    verdict = diagnose_files([flight(entries, groups) for entries in (usual, usual, odd, usual)], NAME)

    assert (verdict["rank"], "all_gather" in verdict["summary"]) == (2, True)


def test_pipeline_stages_are_followed_by_their_peers_and_not_by_their_counts(diagnose_files):
    def stage(count, operation):
        # The entries inside a coalesced call are never marked as completed.
        passed = [call(count, "send 0->1", done=False), call(count, "coalesced")]
        return flight([*passed, *([call(count + 1, operation, done=False)] if operation else [])])

    stuck = [stage(4, "recv 0<-1"), stage(8, "recv 1<-2"), stage(8, None), stage(4, "recv 3<-2")]
    deadlocked = [stage(4, "recv 0<-1"), stage(8, "recv 1<-2"), stage(8, "recv 2<-3"), stage(4, "recv 3<-2")]

    assert diagnose_files(stuck, NAME)["rank"] == 2
    assert diagnose_files(deadlocked, NAME)["culprit"] is None


def test_stacks_add_the_frame_but_do_not_blame_a_rank_that_has_entered(diagnose_files):
    def with_stacks(ranks, stacks):
        spied = {f"rank{rank}.txt": py_spy(stack, rank + 1) for rank, stack in enumerate(stacks)}
        return diagnose_files(spied | {NAME.format(rank): flight(entries) for rank, entries in enumerate(ranks)})

    late = with_stacks([WAITS, IDLE, WAITS, WAITS], [ALL_REDUCE, LOADING, ALL_REDUCE, ALL_REDUCE])
    logging = with_stacks([WAITS] * 4, [own("log_loss", 50), *[ALL_REDUCE] * 3])

    assert (late["rank"], late["stacks"]["frame"]) == (1, "step (train.py:30)")
    assert logging["culprit"] is None


@pytest.mark.parametrize("name", ["trace_{}", "dump_rank{}.pkl", "flight-{}.pickle"])
@pytest.mark.parametrize("protocol", [2, 5])
def test_the_rank_comes_from_the_name_of_a_pickle_of_any_protocol(diagnose_files, name, protocol):
    assert diagnose_files([flight(each, protocol=protocol) for each in (WAITS, WAITS, IDLE, WAITS)], name)["rank"] == 2


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_holds_a_call_is_named_and_never_run(diagnose_files, tmp_path, protocol):
    hostile = flight([Touch(tmp_path / "ran")], protocol=protocol)

    verdict = diagnose_files([flight(WAITS), flight(IDLE), flight(WAITS), hostile], NAME)

    assert [(gap["source"], gap["kind"]) for gap in verdict["coverage"]["gaps"]] == [(NAME.format(3), "unsafe_dump")]
    assert (verdict["rank"], (tmp_path / "ran").exists()) == (1, False)


UNUSABLE = {
    "truncated": (flight(WAITS)[:700], "damaged_dump"),
    "another pickle": (pickle.dumps([1, 2]), "foreign_dump"),
    "other entries": (pickle.dumps({"version": "1", "entries": [3]}), "damaged_dump"),
    "a memo of 32 GB": (b"\x80\x02X\x07\x00\x00\x00entriesr\xff\xff\xff\x7f.", "damaged_dump"),
    "a byte for each of 13 million dicts": (b"\x80\x02X\x07\x00\x00\x00entries" + b"}" * 13_000_000, "dump_too_dense"),
    "tuples without end": (b"\x80\x02X\x07\x00\x00\x00entries" + b"\x85" * 300_000 + b".", "dump_too_dense"),
    "one entry over and over": (flight([call(1)] * 300_000), "dump_too_dense"),
    "JSON of empty lists": ('{"version": "2", "pg_config": {}, "entries": [' + "[]," * 3_000_000, "dump_too_dense"),
    "keys that share a hash": (flight([{(2**61 - 1) * n: 0 for n in range(99)}]), "damaged_dump"),
    "a key nested without end": (
        b"\x80\x02}X\x07\x00\x00\x00entriesq\x00" + b"h\x00\x86q\x00" * 99 + b"Ns.",
        "damaged_dump",
    ),
}


@pytest.mark.parametrize(("content", "kind"), UNUSABLE.values(), ids=UNUSABLE)
def test_a_rank_whose_dump_is_unusable_is_not_said_to_have_written_none(diagnose_files, content, kind):
    verdict = diagnose_files([*[flight(WAITS)] * 3, content], NAME)

    assert (verdict["culprit"], [gap["kind"] for gap in verdict["coverage"]["gaps"]]) == (None, [kind])
    assert NAME.format(3) in verdict["report"]


def test_one_long_name_that_every_frame_refers_to_is_not_copied_for_each():
    name = "f" * 10**6
    frames = [{"name": name, "filename": name, "line": line} for line in range(200)]

    [group] = digest_dump(Source("trace_1"), flight([call(1, done=False) | {"frames": frames}])).flight.groups

    assert {len(frame.function + frame.path) for frame in group.calls[0].frames} == {400}


def test_a_dump_of_twenty_thousand_deep_calls_is_within_the_limits():
    frames = call(1)["frames"] * 20
    entries = [call(number, done=number < 20_000) | {"frames": list(frames)} for number in range(1, 20_001)]

    assert digest_dump(Source("trace_1"), flight(entries)).flight.groups[0].last_sequence == 20_000


def test_json_in_a_fence_takes_its_rank_from_a_label():
    text = f"RANK=2\n```json\n{json.dumps(pickle.loads(flight(WAITS)))}\n```"

    assert diagnose_logs(text=text, matcher=bundled_matcher()).stacks.collectives[0].entered == "2"


def test_a_dump_past_the_size_limit_is_refused(diagnose_files, monkeypatch):
    monkeypatch.setattr(dumps, "DUMP_MIB", 1)

    with pytest.raises(TrainsleuthError, match="dump_too_big"):
        diagnose_files([flight(WAITS) + bytes(2**21)], NAME)


def test_a_pasted_dump_is_told_that_its_rank_is_missing():
    with pytest.raises(TrainsleuthError, match="dump_without_rank"):
        diagnose_logs(text=json.dumps(pickle.loads(flight(WAITS))), matcher=bundled_matcher())


PLAIN = st.recursive(
    st.sampled_from([None, True, False, "x" * 300])
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
)


@given(PLAIN, st.integers(2, 5))
def test_plain_data_loads_as_pickle_loads_it(data, protocol):
    assert load_plain(pickle.dumps(data, protocol)) == data


WHOLE = flight(calls(2, "all_reduce"))


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(2, len(WHOLE) - 1), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_pickle_is_read_or_refused(changes):
    damaged = bytearray(WHOLE)
    for position, byte in changes:
        damaged[position] = byte

    with suppress(TrainsleuthError):
        assert digest_dump(Source("trace_1"), bytes(damaged)).source.rank == 1


@given(st.sampled_from(list(call(1))), PLAIN)
def test_an_entry_with_any_value_in_any_field_is_read_or_refused(field, value):
    with suppress(TrainsleuthError):
        assert digest_dump(Source("trace_1"), flight([call(1, done=False) | {field: value}])).flight.groups
