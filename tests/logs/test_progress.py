import pytest

from tests.support.logs import OOM, PEER_LOST, crash, launcher_failed, steps, torchrun_end
from trainsleuth.logs.lines import LineParser
from trainsleuth.logs.progress import parse_progress

MEGATRON = (
    " [2026-03-02 10:00:00] iteration      120/    5000 | consumed samples: 960 | elapsed time per iteration (ms): "
    "1250.0 | learning rate: 3.0E-04 | lm loss: 2.500000E+00 | loss scale: 1.0 | number of nan iterations:   0 |"
)


def parse(text):
    return parse_progress(next(LineParser().parse(1, text)))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (MEGATRON, (120, 5000, 2.5, 1.25, None)),
        ("{'loss': 2.5, 'grad_norm': 1.1, 'learning_rate': 1e-05, 'epoch': 0.28}", (None, None, 2.5, None, None)),
        ("{'loss': '2.5', 'grad_norm': '1.1', 'epoch': '0.28'}", (None, None, 2.5, None, None)),
        ("[INFO] [timer.py:260:stop] epoch=0/micro_step=80/global_step=20, RunningAvgSamplesPerSec=9.1, "
         "CurrSamplesPerSec=8.5, MemAllocated=3GB", (20, None, None, None, 8.5)),
        ("[INFO] [logging.py:96:log_dist] [Rank 0] step=510, skipped=8, lr=[1e-05]", (510, None, None, None, None)),
        ("Epoch 3:  40%|████ | 40/100 [00:20<00:30,  2.00it/s, v_num=1, train_loss=2.5]", (40, 100, 2.5, 0.5, None)),
        (" 14%|█▍ | 378/2724 [13:58:09<86:18:35, 132.00s/it]", (378, 2724, None, 132, None)),
        ("step=7 loss=2.5 tokens_per_second=5200 step_ms=400", (7, None, 2.5, 0.4, 5200)),
        ('{"step": 7, "loss": 2.5, "msg": "train"}', (7, None, 2.5, None, None)),
        ("Epoch(train) [3][ 50/1250]  lr: 1e-3  time: 0.4  data_time: 0.01  loss: 2.5", (50, 1250, 2.5, 0.4, None)),
    ],
)  # fmt: skip
def test_step_loss_and_speed_are_read(line, expected):
    sample = parse(line)

    assert (sample.step, sample.total, sample.loss, sample.step_seconds, sample.rate) == expected
    assert not sample.diverged


@pytest.mark.parametrize(
    "line",
    [
        "Loading checkpoint shards:  50%|█████ | 2/4 [00:10<00:10,  5.00s/it]",
        "Map: 100%|██████| 900/900 [00:01<00:00, 700.00 examples/s]",
        "Validation DataLoader 0:  40%|████ | 4/10 [00:02<00:03,  2.00it/s]",
        "Saving checkpoint at step 100",
        "  max_steps = 5000, gradient_accumulation_steps=4, batch size 8",
        "{'eval_loss': nan, 'eval_runtime': 3.1, 'epoch': 1.0}",
    ],
)
def test_other_work_is_not_a_training_step(line):
    assert parse(line) is None


@pytest.mark.parametrize(
    "lines",
    [
        steps(6, 9, "nan"),
        steps(6, 6, "inf"),
        ["loss: nan"],
        ["step:6 - actor/pg_loss:nan - actor/lr:0.001"],
        ["100/1000 [01:00<09:00,  1.60it/s, step_loss=nan]"],
        ["  2/99  3.7G  nan  nan  nan  12  640:  5%|▌ | 5/100 [00:05<01:35,  1.00it/s]"],
        [f"Iter [6/900] {'loss_part: 0.0000, ' * 80}loss: nan"],
        [f"iteration {step}/900 | loss scale: 1.0 | grad norm: nan |" for step in (6, 7, 8)],
        [MEGATRON.replace("nan iterations:   0", "nan iterations:   4")],
        ["{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.3}"],
    ],
)
def test_a_loss_that_stays_nan_is_the_cause_at_its_first_line(diagnose, lines):
    verdict = diagnose([*steps(1, 5), *lines])

    assert (verdict["cause"], verdict["evidence"][0]["line"], verdict["culprit"]) == ("runtime.numerics", 6, None)


def test_a_nan_that_passes_and_an_overflow_that_is_skipped_are_no_fault(diagnose):
    overflow = "{'loss': 2.5, 'grad_norm': inf, 'epoch': 0.3}"

    assert diagnose([*steps(1, 1, "nan"), *steps(2, 5), overflow])["cause"] == "none"


def test_the_rank_whose_loss_went_first_is_named(diagnose):
    log = [
        f"[rank {rank}] step {step} loss={'nan' if step > 4 or (step, rank) == (4, 2) else 2.5}"
        for step in range(1, 7)
        for rank in range(4)
    ]

    assert diagnose(log)["rank"] == 2


def timings(parts):
    return [
        f"[rank {rank}] step {step} loss=2.5 step_time=2.0s {parts(rank)}" for step in range(9) for rank in range(4)
    ]


@pytest.mark.parametrize(
    "parts",
    [
        lambda rank: f"fwd_time={1.5 if rank == 2 else 0.3}s bwd_time={0.5 if rank == 2 else 1.7}s",
        lambda rank: f"allreduce_ms={40 if rank == 2 else 1300}",
    ],
)
def test_the_straggler_is_the_rank_that_does_not_wait(diagnose, parts):
    verdict = diagnose(timings(parts))

    assert (verdict["cause"], verdict["rank"]) == ("runtime.straggler", 2)


def test_small_differences_between_ranks_are_no_straggler(diagnose):
    assert diagnose(timings(lambda rank: f"data_time={0.2 if rank == 0 else 0.01}s"))["cause"] == "none"


def test_a_slowdown_is_found_from_timestamps_and_blames_nobody(diagnose):
    seconds = [*range(15), *range(15, 59, 4)]
    verdict = diagnose([f"2026-03-02 10:00:{second:02} step {step} loss=2.5" for step, second in enumerate(seconds)])

    assert (verdict["cause"], verdict["culprit"]) == ("unknown", None)
    assert verdict["summary"] == "The job has slowed to 4 s/step from 1 s/step, and no rank stands out"


def test_a_save_that_only_began_is_incomplete(diagnose):
    def save(step):
        return [
            f"saving checkpoint at iteration {step} to /out",
            f"  successfully saved checkpoint from iteration {step}",
        ]

    progress = diagnose([*steps(1, 10), *save(10), *steps(11, 20), save(20)[0], *crash(0, PEER_LOST)])["progress"]

    assert (progress["checkpoint_step"], progress["incomplete_checkpoint_step"], progress["steps_lost"]) == (10, 20, 10)


def test_a_blocking_save_is_complete_once_training_goes_on(diagnose):
    log = [*steps(1, 10), "Saving model checkpoint to /out/checkpoint-10", *steps(11, 14), *crash(0, OOM)]

    assert "last complete checkpoint at step 10, 4 steps lost" in diagnose(log)["report"]


@pytest.mark.parametrize(
    ("second_attempt", "resumed"),
    [(["Resuming from /out/checkpoint-10", *steps(11, 15)], True), (steps(11, 15), True), (steps(1, 5), False)],
)
def test_whether_the_latest_attempt_resumed_is_reported(diagnose, second_attempt, resumed):
    first = [*steps(1, 10), "Saved checkpoint step 10", *steps(11, 14), *crash(0, OOM), launcher_failed(1, 0)]

    verdict = diagnose([*first, *second_attempt, *torchrun_end([-9], first=0)])

    assert (verdict["cause"], verdict["progress"]["resumed"]) == ("runtime.killed", resumed)


@pytest.mark.parametrize(
    ("line", "activity"),
    [("***** Running Evaluation *****", "evaluation"), ("Building extension module fused_adam...", "compilation")],
)
def test_a_log_that_just_ends_says_what_the_job_was_doing(diagnose, line, activity):
    verdict = diagnose([*steps(1, 5), line])

    assert (verdict["cause"], verdict["progress"]["last_activity"]) == ("none", activity)
    assert verdict["evidence"][0]["text"] == line
