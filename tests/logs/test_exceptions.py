import pytest

from tests.support.logs import OOM, PEER_LOST, crash, steps, torchrun_end, traceback

DURING = ["", "During handling of the above exception, another exception occurred:", ""]
BECAUSE = ["", "The above exception was the direct cause of the following exception:", ""]


@pytest.mark.parametrize("name", ["StopIteration", "mylib.errors.BadShard: shard 7", "KeyError: 'labels'"])
def test_an_unrecognised_exception_is_still_an_origin_with_its_place(diagnose, name):
    verdict = diagnose([*crash(0, PEER_LOST), *crash(1, name)])

    assert (verdict["cause"], verdict["basis"], verdict["rank"]) == ("runtime.exception", "direct", 1)
    assert "line 53 of `train.py`" in verdict["next_steps"][0]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ([*traceback(OOM), *BECAUSE, *traceback("TrainingError: step failed")], "runtime.gpu_oom"),
        ([*traceback("KeyError: 'cache'"), *DURING, *traceback(OOM)], "runtime.gpu_oom"),
        ([*traceback("KeyError: 'labels'"), *DURING, *traceback(PEER_LOST)], "runtime.exception"),
        ([*traceback(PEER_LOST), *BECAUSE, *traceback("TrainingError: step failed")], "network.peer_lost"),
    ],
)
def test_a_chain_of_exceptions_is_judged_as_one(diagnose, log, cause):
    assert diagnose(log)["cause"] == cause


def test_an_exception_raised_again_from_a_worker_is_judged_by_the_original(diagnose):
    verdict = diagnose("""
        ray.exceptions.RayTaskError(ValueError): ray::Worker.step() (pid=7, ip=10.0.0.7)
          File "/workspace/worker.py", line 9, in step
            raise ValueError("out of memory is not the problem")
        ValueError: reward has shape (3,)
    """)

    assert (verdict["cause"], verdict["evidence"][0]["text"]) == (
        "runtime.exception",
        "ValueError: reward has shape (3,)",
    )


def test_a_failed_distributed_save_names_the_rank_in_its_header(diagnose):
    inner = [
        "Traceback (most recent call last): (RANK 2)",
        *traceback("OSError: [Errno 28] No space left on device")[1:],
    ]
    outer = traceback("torch.distributed.checkpoint.api.CheckpointException: CheckpointException ranks:dict_keys([2])")

    verdict = diagnose([f"[rank{rank}]: {line}" for rank in range(4) for line in outer + inner])

    assert (verdict["cause"], verdict["rank"]) == ("system.disk_full", 2)


def test_the_telling_part_of_a_message_can_be_on_a_later_line(diagnose):
    log = crash(1, "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:317, unhandled cuda error")

    verdict = diagnose([*log, "[rank1]: Last error:", "[rank1]: Cuda failure 2 'out of memory'"])

    assert (verdict["cause"], verdict["rank"]) == ("runtime.gpu_oom", 1)


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("/venv/lib/python3.11/site-packages/huggingface_hub/file_download.py", "network.download"),
        ("/venv/lib/python3.11/site-packages/torch/distributed/rendezvous.py", "network.rendezvous"),
    ],
)
def test_the_library_in_the_last_frames_decides_what_a_failed_connection_means(diagnose, place, cause):
    assert diagnose(traceback("OSError: [Errno 101] Network is unreachable", place=place))["cause"] == cause


def test_a_bare_assertion_is_judged_by_its_condition(diagnose):
    log = traceback("AssertionError")
    log[2] = "    assert os.path.exists(args.train_dir)"

    verdict = diagnose(log)

    assert verdict["cause"] == "config.missing_path"
    assert "assert os.path.exists(args.train_dir)" in verdict["report"]


def test_a_tail_that_starts_inside_a_traceback_is_read(diagnose):
    assert diagnose(['    raise OSError("No space left on device")', *crash(2, OOM)[2:]])["cause"] == "runtime.gpu_oom"


def test_a_traceback_that_is_cut_off_is_unknown(diagnose):
    assert diagnose([*steps(1, 5), *traceback("")[:-1]])["cause"] == "unknown"


def test_an_error_in_a_destructor_is_not_the_cause(diagnose):
    ignored = [
        "Exception ignored in: <function Adam.__del__ at 0x7f>",
        *traceback("AttributeError: x", entry="__del__"),
    ]

    assert diagnose([*steps(1, 5), *ignored])["cause"] == "none"
    assert diagnose([*ignored, *crash(0, PEER_LOST)])["cause"] == "network.peer_lost"


def test_an_error_without_a_prefix_gets_the_rank_of_the_one_process_that_failed(diagnose):
    verdict = diagnose([*traceback("KeyError: 'LOCAL'"), *torchrun_end([-15, -15, 1], first=2, offset=3)])

    assert verdict["rank"] == 5


def test_an_error_on_several_ranks_singles_out_none_and_folds_them(diagnose):
    log = [line for rank in range(200) for line in crash(rank, OOM if rank in (3, 4, 5, 9) else PEER_LOST)]

    verdict = diagnose(log)

    assert verdict["rank"] is None
    assert [(group["count"], group["ranks"]) for group in verdict["groups"]] == [
        (4, "3-5, 9"),
        (196, "0-2, 6-8, 10-199"),
    ]


def test_next_steps_carry_the_figures_found(diagnose):
    message = OOM + " GPU 0 has a total capacity of 79.15 GiB of which 1.10 GiB is free."

    assert "`2.00 GiB`" in diagnose(crash(0, message))["next_steps"][0]


def test_an_exception_that_names_its_rank_needs_no_prefix(diagnose):
    verdict = diagnose(traceback("AssertionError: Rank 5: found NaN in local forward loss calculation."))

    assert (verdict["cause"], verdict["rank"]) == ("runtime.numerics", 5)
