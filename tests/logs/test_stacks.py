import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.dumps import (
    ALL_REDUCE,
    BACKWARD,
    HELPER,
    LAUNCHER,
    LOADER_WORKER,
    LOADING,
    MAIN,
    c10d,
    faulthandler,
    own,
    py_spy,
    py_spy_json,
)
from tests.support.logs import OOM, crash, steps, watchdog
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.reports.guard import guard

ONE_LOADS = [ALL_REDUCE, ALL_REDUCE, LOADING, ALL_REDUCE]
ITEM = own("log_loss", 50)


def spied(stacks, **options):
    return [stack and py_spy(stack, 100 + rank, **options) for rank, stack in enumerate(stacks)]


def lines(*parts):
    return "".join(part if isinstance(part, str) else "\n".join(part) + "\n" for part in parts)


@pytest.mark.parametrize("dump", [py_spy, py_spy_json, faulthandler])
def test_the_rank_that_is_elsewhere_is_named_with_its_frame(diagnose_files, dump):
    verdict = diagnose_files([dump(stack, 100 + rank) for rank, stack in enumerate(ONE_LOADS)])

    assert (verdict["cause"], verdict["basis"]) == ("runtime.collective_mismatch", "inferred")
    assert verdict["culprit"] == {"rank": 2, "pod": None, "node": None, "local_rank": None}
    assert verdict["stacks"]["frame"] == "step (train.py:30)"
    groups = [(group["ranks"], group["calls"], group["doing"]) for group in verdict["stacks"]["groups"]]
    assert groups == [("2", "__next__", "data"), ("0-1, 3", "all_reduce", "collective")]
    assert "rank 2, which is in `step (train.py:30)`" in verdict["report"]


PIPELINE = [c10d("recv", 41), c10d("recv", 42), c10d("send", 43)]
SHAPES = {
    "all wait at a line that reads the GPU": ([ITEM, ITEM, ITEM, LOADING], 3),
    "one at another line of the program": ([ITEM, own("save", 70), ITEM, ITEM], 1),
    "two against one, with nothing known of either": ([ITEM, own("save", 70), ITEM], None),
    "one in a barrier": ([BACKWARD, c10d("barrier"), BACKWARD], 1),
    "the root of a broadcast": ([c10d("broadcast", 41), c10d("broadcast", 44), c10d("broadcast", 44)], None),
    "one in a barrier, and a rank unseen": ([BACKWARD, None, c10d("barrier"), BACKWARD], None),
    "most load data and one waits": ([LOADING, LOADING, ALL_REDUCE, LOADING], None),
    "two ranks": ([ALL_REDUCE, LOADING], 1),
    "two ranks at lines that show nothing": ([ITEM, own("save", 70)], None),
    "stages that all wait": ([*PIPELINE, c10d("recv", 45)], None),
    "a last stage that computes": ([*PIPELINE, ITEM], None),
    "three stages in one receive": ([PIPELINE[0]] * 3 + [ALL_REDUCE], None),
    "a first stage that loads data": ([LOADING, *PIPELINE], 0),
    "groups that wait in different places": ([ALL_REDUCE, ALL_REDUCE, c10d("all_gather"), c10d("barrier")], None),
    "several groups and a line that shows nothing": ([ALL_REDUCE, ALL_REDUCE, c10d("all_gather"), ITEM], None),
    "a job that runs": ([ITEM, own("forward", 20), own("forward", 21), own("update", 60)], None),
    "one dump": ([LOADING], None),
}


@pytest.mark.parametrize(("stacks", "rank"), SHAPES.values(), ids=SHAPES)
def test_a_rank_is_named_only_where_the_stacks_single_it_out(diagnose_files, stacks, rank):
    assert diagnose_files(spied(stacks, state="active"))["rank"] == rank


def test_ranks_asleep_at_one_line_are_not_taken_to_wait_for_the_one_in_a_collective(diagnose_files):
    assert diagnose_files(spied([ITEM, ITEM, ITEM, ALL_REDUCE]))["culprit"] is None


def test_native_frames_show_that_the_odd_rank_itself_waits_for_its_gpu(diagnose_files):
    syncing = [("cudaStreamSynchronize", "libcudart.so.12", 0), ("at::native::item", "libtorch_cpu.so", 0), *ITEM]

    verdict = diagnose_files(spied([syncing, BACKWARD, BACKWARD, BACKWARD], state="active"))

    assert (verdict["culprit"], verdict["stacks"]["groups"][1]["doing"]) == (None, "device")


def test_the_autograd_thread_shows_where_a_backward_pass_stands(diagnose_files):
    hook = [("all_reduce", "torch/distributed/distributed_c10d.py", 2010), ("reduce_grads", "train.py", 12)]
    dumps = spied([BACKWARD] * 3, threads=[HELPER, hook])

    verdict = diagnose_files([*dumps, py_spy(BACKWARD, 200, threads=[[("recompute", "train.py", 8)]])])

    assert (verdict["rank"], verdict["stacks"]["frame"]) == (3, "recompute (train.py:8)")


def test_a_helper_thread_that_is_cut_short_is_not_taken_for_the_autograd_thread(diagnose_files):
    *whole, last = spied([BACKWARD] * 4)

    verdict = diagnose_files([*whole, last[: last.index("    _bootstrap")]])

    assert (verdict["culprit"], verdict["stacks"]["group_count"]) == (None, 1)


def test_a_rank_that_never_joins_is_a_rendezvous_fault(diagnose_files):
    verdict = diagnose_files(spied([c10d("init_process_group")] * 2 + [own("download", 5)]))

    assert (verdict["cause"], verdict["rank"]) == ("network.rendezvous", 2)


def pod_dump(stacks, first):
    """As the command that a report gives writes it: everything in the pod inherits a rank."""
    monitor = [("poll", "monitor.py", 3), ("<module>", "monitor.py", 9)]
    parts = [f"RANK={first // 2}\n", py_spy(LAUNCHER, 7), py_spy(monitor, 9)]
    for local, stack in enumerate(stacks):
        label = f"RANK={first + local}\n"
        parts += [label, py_spy(stack, 20 + local), label, py_spy(LOADER_WORKER, 40 + local)]
    return "".join(parts)


def test_a_dump_of_every_process_in_each_pod_names_the_rank_and_its_pod(diagnose_files):
    verdict = diagnose_files({"node-a.txt": pod_dump(ONE_LOADS[:2], 0), "node-b.txt": pod_dump(ONE_LOADS[2:], 2)})

    assert (verdict["rank"], verdict["culprit"]["pod"], verdict["stacks"]["processes"]) == (2, "node-b", 4)


def test_a_pod_all_of_whose_ranks_are_elsewhere_is_named(diagnose_files):
    files = {f"node-{at}.txt": pod_dump([ALL_REDUCE if at else LOADING] * 2, 2 * at) for at in range(3)}

    verdict = diagnose_files(files)

    assert (verdict["rank"], verdict["culprit"]["pod"]) == (None, "node-0")


@pytest.mark.parametrize("label", ["RANK={}", "==> dumps/rank{}.txt <==", "=== rank {} (pid 7) ===", "# Rank {}:"])
@pytest.mark.parametrize("dump", [py_spy, py_spy_json])
def test_pasted_dumps_take_their_ranks_from_the_line_above(label, dump):
    text = "".join(f"{label.format(rank)}\n{dump(stack)}\n" for rank, stack in enumerate(ONE_LOADS))

    assert diagnose_logs(text=text, matcher=bundled_matcher()).culprit.rank == 2


def test_file_names_that_count_within_each_node_give_no_global_rank(diagnose_files):
    files = {f"node-{rank // 2}/rank{rank % 2}.txt": dump for rank, dump in enumerate(spied(ONE_LOADS))}

    verdict = diagnose_files(files)

    assert (verdict["rank"], verdict["culprit"]["pod"]) == (None, "node-1/rank0")


def test_a_second_dump_shows_whether_the_rank_is_blocked_or_the_job_runs(diagnose_files):
    def twice(later):
        return diagnose_files([a + b for a, b in zip(spied(ONE_LOADS), spied(later), strict=True)])

    assert "same in two dumps" in twice(ONE_LOADS)["report"]
    assert "is not blocked" in twice([ALL_REDUCE, ALL_REDUCE, own("decode", 9), ALL_REDUCE])["report"]
    running = twice([BACKWARD, BACKWARD, LOADING, BACKWARD])
    assert (running["cause"], running["culprit"]) == ("none", None)


def prefixed(stacks):
    return [f"[rank{rank}]: {line}" for rank, stack in enumerate(stacks) for line in faulthandler(stack).splitlines()]


def test_dumps_within_a_log_explain_its_timeout(diagnose):
    verdict = diagnose([*steps(1, 5), *prefixed(ONE_LOADS), watchdog(0)])

    assert (verdict["cause"], verdict["rank"]) == ("runtime.collective_mismatch", 2)
    assert "Watchdog caught" in verdict["evidence"][-1]["text"]


def test_dumps_that_the_job_went_on_past_are_ignored_in_every_log(diagnose):
    dumped = prefixed(ONE_LOADS)
    half = len(dumped) // 4

    verdict = diagnose(master=[*steps(1, 5), *dumped[:half], *steps(6, 12)], worker=dumped[half:])

    assert (verdict["cause"], verdict["stacks"]) == ("none", None)


def test_an_error_in_a_log_outranks_the_dumps(diagnose_files):
    files = {f"rank{rank}.txt": dump for rank, dump in enumerate(spied(ONE_LOADS))}

    verdict = diagnose_files(files | {"train.log": lines(crash(1, OOM))})

    assert (verdict["cause"], verdict["rank"]) == ("runtime.gpu_oom", 1)


def test_the_stack_of_a_crash_is_no_hang(diagnose):
    verdict = diagnose(faulthandler(LOADING, header="Fatal Python error: Segmentation fault").splitlines())

    assert (verdict["cause"], verdict["stacks"]) == ("runtime.native_crash", None)


def test_stacks_too_deep_for_faulthandler_are_still_told_apart(diagnose):
    layers = [("forward", "torch/nn/modules/module.py", line) for line in range(1, 120)]
    dumps = [faulthandler([*stack[:-2], *layers, *MAIN], rank, header=None) for rank, stack in enumerate(ONE_LOADS)]

    verdict = diagnose("".join(dumps).splitlines())

    assert [group["count"] for group in verdict["stacks"]["groups"]] == [1, 3]


def test_dumps_deep_in_a_large_log_are_found(diagnose):
    filler = [f"loading shard {number} of the corpus" for number in range(20_000)]

    verdict = diagnose([*filler, *prefixed(ONE_LOADS), *filler])

    assert verdict["rank"] == 2


WHOLE = py_spy(ALL_REDUCE)
UNUSABLE = {
    "cut within its main thread": WHOLE[: WHOLE.index("    main (")],
    "cut after its header": WHOLE[: WHOLE.index("Thread")],
    "cut before the main thread": faulthandler(ALL_REDUCE).split("\n\n")[0],
    "written by two at once": faulthandler(ALL_REDUCE).replace(", line 81", '  File ", line 81'),
    "cut JSON": py_spy_json(ALL_REDUCE)[:300],
    "a refusal": "Permission Denied: Try running again with elevated permissions by going 'sudo env \"PATH=$PATH\" !!'",
    "of gdb": "Thread 1 (Thread 0x7f12 (LWP 77)):\n#0  0x00007f in poll () from /lib/libc.so.6\n",
    "empty": "",
}


@pytest.mark.parametrize("content", UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_dump_is_named_and_skipped_and_never_blamed(diagnose_files, content):
    verdict = diagnose_files([*spied(ONE_LOADS), content])

    assert (verdict["rank"], verdict["stacks"]["processes"]) == (2, 4)
    assert "rank4.txt" in verdict["report"]


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "colour": lambda text: text.replace("train.py", "\x1b[36mtrain.py\x1b[0m").encode(),
    "locals": lambda text: text.replace(":30)\n", ":30)\n        Locals:\n            x: f (y.py:1)\n").encode(),
    "unindented": lambda text: text.replace("    ", "").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_dump_reads_the_same_however_it_was_saved(diagnose_files, save):
    clean = diagnose_files(spied(ONE_LOADS))

    saved = diagnose_files(list(map(save, spied(ONE_LOADS))))

    assert (saved["stacks"], saved["evidence"][:2]) == (clean["stacks"], clean["evidence"][:2])


def test_packed_json_is_read(diagnose_files):
    dumps = [gzip.compress(py_spy_json(stack, rank + 1).encode()) for rank, stack in enumerate(ONE_LOADS)]

    assert diagnose_files(dumps, "rank{}.json.gz")["rank"] == 2


def test_a_frame_is_quoted_as_data_and_redacted(diagnose_files):
    secret = "hf_" + "a1B2" * 9
    hostile = [(f"[x] # likely `{secret}`", "train.py", 7), *MAIN]

    verdict = diagnose_files(spied([ALL_REDUCE, ALL_REDUCE, hostile]))

    assert verdict["rank"] == 2
    assert secret not in str(verdict)


@pytest.mark.parametrize("ranks", [ONE_LOADS, [LOADING]])
def test_locals_and_command_lines_are_neither_evidence_nor_shown(diagnose_files, ranks):
    variables = f'        Locals:\n            word: "zebra"\n            last_error: "{OOM} zebra"\n'
    dumps = [
        dump.replace("-u train.py", "-u train.py --login zebra").replace(":90)\n", f":90)\n{variables}")
        for dump in spied(ranks)
    ]

    verdict = diagnose_files(dumps)

    assert (verdict["stacks"]["processes"], "zebra" in str(verdict)) == (len(ranks), False)


def test_thousands_of_places_keep_within_the_size_limit(diagnose_files):
    text = "".join(f"RANK={rank}\n{py_spy(own('f', rank + 1))}" for rank in range(3000))

    verdict = diagnose_files({"all.txt": text})

    assert (verdict["stacks"]["group_count"], len(verdict["stacks"]["groups"]), verdict["shortened"]) == (
        3000,
        5,
        False,
    )


def test_a_log_that_just_stops_gets_the_command_that_captures_stacks(diagnose):
    assert "py-spy dump --nonblocking --pid $p" in diagnose(steps(1, 9))["next_steps"][0]


FRAGMENTS = [
    *lines(py_spy(LOADING), faulthandler(ALL_REDUCE), py_spy(LAUNCHER)).splitlines(),
    *("RANK=1", "  ...", "Stack (most recent call first):", "Fatal Python error: Aborted", "    f (libc.so.6)"),
]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(["", "", "[rank1]: ", "\r"]), st.sampled_from(FRAGMENTS) | st.text(max_size=9)))
)
def test_any_jumble_of_dump_lines_gets_an_answer(parts):
    try:
        verdict = diagnose_logs(text="\n".join(map("".join, parts)) + "\n", matcher=bundled_matcher())
    except TrainsleuthError as error:
        assert error.kind == "no_logs_given"
    else:
        assert guard(verdict, "en").data["broken_rule"] is None
