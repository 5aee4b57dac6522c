import pytest

from tests.support.logs import BANNER, OOM, PEER_LOST, crash, launcher_failed, steps, torchrun_end, traceback, watchdog

XID = "[ 9120.339441] NVRM: Xid (PCI:0000:3b:00): 79, pid=881, GPU has fallen off the bus."
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
TRUNCATED = "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory"
CHATTER = [f"loaded table {name}" for name in range(300)]


def test_a_symptom_never_outranks_an_origin_wherever_it_stands(diagnose):
    assert diagnose([watchdog(0), *crash(1, PEER_LOST), *crash(2, OOM)])["rank"] == 2


def test_the_layer_underneath_explains_the_one_above(diagnose):
    verdict = diagnose(train=crash(2, "RuntimeError: CUDA error: unspecified launch failure"), dmesg=[XID, *CHATTER])

    assert verdict["cause"] == "hardware.gpu_lost"
    assert [item["source"] for item in verdict["evidence"]] == ["dmesg.log", "train.log"]


def test_the_earlier_of_two_origins_wins_across_logs(diagnose):
    def at(second, lines):
        return [f"2026-03-02T10:00:{second}Z {line}" for line in lines]

    verdict = diagnose(a=at(40, crash(0, OOM)), b=at(10, crash(9, "OSError: [Errno 28] No space left on device")))

    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("system.disk_full", "b")


def test_without_times_a_tie_goes_by_category(diagnose):
    verdict = diagnose(a=crash(0, "OSError: [Errno 28] No space left on device"), b=crash(9, OOM))

    assert verdict["cause"] == "runtime.gpu_oom"


def test_a_failed_rendezvous_yields_to_the_crash_that_caused_it(diagnose):
    waiting = traceback(
        "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined."
    )

    assert diagnose(a=waiting, b=traceback("ZeroDivisionError: division by zero"))["cause"] == "runtime.exception"


def test_only_the_latest_attempt_decides_and_the_earlier_are_listed(diagnose):
    log = [*steps(1, 20), *crash(1, ECC), launcher_failed(1, 1), *crash(1, TRUNCATED), *torchrun_end([-15, 1], first=1)]

    verdict = diagnose(log)

    assert verdict["cause"] == "runtime.corrupt_data"
    assert [(e["attempt"], e["cause"], e["rank"]) for e in verdict["earlier_errors"]] == [(1, "hardware.gpu_memory", 1)]


def test_a_new_launch_in_the_same_file_is_a_new_attempt(diagnose):
    verdict = diagnose([BANNER, *crash(1, ECC), *torchrun_end([-15, 1], first=1), BANNER, *steps(1, 2)])

    assert (verdict["cause"], verdict["earlier_errors"][0]["cause"]) == ("none", "hardware.gpu_memory")


def test_several_nodes_in_one_file_are_one_attempt(diagnose):
    first = [*crash(1, OOM), *torchrun_end([-15, 1], first=1)]
    second = [*crash(2, PEER_LOST), *crash(3, PEER_LOST), *torchrun_end([1, 1], first=0, offset=2, host="node-b")]

    verdict = diagnose([BANNER, BANNER, *steps(1, 9), *first, *second])

    assert (verdict["cause"], verdict["rank"], verdict["earlier_errors"]) == ("runtime.gpu_oom", 1, [])


def test_buffered_steps_after_a_crash_do_not_undo_it(diagnose):
    assert diagnose([*crash(1, OOM), *steps(1, 60), *torchrun_end([-15, 1], first=1)])["cause"] == "runtime.gpu_oom"


@pytest.mark.parametrize("after", [steps(1, 9), CHATTER], ids=["steps", "other output"])
@pytest.mark.parametrize("error", [traceback(OOM, entry="try_batch"), ["run.sh: line 3: nvitop: command not found"]])
def test_an_error_that_the_job_went_on_past_is_not_the_cause(diagnose, error, after):
    assert diagnose([*error, *after])["cause"] == "none"
    assert diagnose([*error, *after, *crash(0, "KeyError: 'x'")])["cause"] == "runtime.exception"
    assert diagnose([*error, *after, watchdog(0)])["cause"] == "network.collective_timeout"


def test_an_error_that_keeps_being_survived_is_not_the_cause_even_at_the_end(diagnose):
    skipped = "OSError: image file is truncated (3 bytes not processed)"

    assert diagnose([skipped, *steps(1, 9), skipped, *steps(10, 19), skipped])["cause"] == "none"


@pytest.mark.parametrize(
    "line",
    [
        "iteration 9/100 | lm loss: 2.5E+00 | loss scale: 1.0 | number of nan iterations:   0 |",
        "eval: error_rate=0.31 failed=0 timeout=30 killed=False",
        "For debugging consider passing CUDA_LAUNCH_BLOCKING=1",
        "Could not find a checkpoint in /out, starting from scratch",
        "  distributed_timeout_minutes ..................... 10",
        "UserWarning: CUDA out of memory errors are retried with a smaller batch",
    ],
)
def test_alarming_words_in_a_healthy_run_are_no_fault(diagnose, line):
    assert diagnose([*steps(1, 3), line, *steps(4, 4)])["cause"] == "none"


def test_an_error_that_no_signature_knows_is_unknown_not_healthy(diagnose):
    verdict = diagnose([*steps(1, 5), "FATAL flux capacitor desynchronised"])

    assert (verdict["cause"], verdict["evidence"][0]["line"]) == ("unknown", 6)


def test_quieter_words_of_trouble_are_unknown_until_something_goes_well(diagnose):
    waiting = "I0302 10:00:00.1 1 controller.go:88] widget llm is not ready"

    assert diagnose([waiting])["cause"] == "unknown"
    assert diagnose([waiting, "I0302 10:00:09.1 1 controller.go:90] widget llm started"])["cause"] == "none"


def test_steps_during_the_grace_period_do_not_undo_a_time_limit(diagnose):
    cancelled = "slurmstepd: error: *** JOB 77 ON gpu-2 CANCELLED AT 2026-03-02T10:00:00 DUE TO TIME LIMIT ***"

    assert diagnose([*steps(1, 5), cancelled, *steps(6, 12)])["cause"] == "config.time_limit"
    assert diagnose([*steps(1, 5), cancelled, "Resuming from step 5", *steps(6, 12)])["cause"] == "none"


def test_common_wording_counts_beside_a_symptom_only_if_the_process_ended_on_it(diagnose):
    hint = "Data path /data/c4 does not exist"

    assert diagnose([hint, watchdog(0)])["cause"] == "network.collective_timeout"
    assert diagnose(a=[hint, *torchrun_end([1, -15], first=0)], b=crash(2, PEER_LOST))["cause"] == "config.missing_path"


def test_sigkill_alone_is_never_out_of_memory(diagnose):
    verdict = diagnose([*steps(1, 5), *torchrun_end([-15, -9], first=1)])

    assert (verdict["cause"], verdict["basis"], verdict["rank"]) == ("runtime.killed", "symptom", 1)


def test_the_abort_that_follows_a_watchdog_timeout_is_no_crash(diagnose):
    unprefixed = watchdog(0).removeprefix("[rank0]:")

    assert diagnose([unprefixed, launcher_failed(-6, 0)])["cause"] == "network.collective_timeout"


UNSCHEDULED = (
    "Warning  FailedScheduling  9m  default-scheduler  {}0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
)
SCHEDULED = "Normal   Scheduled  5m  default-scheduler  {}Successfully assigned team/llm to gpu-2"


def test_an_event_is_over_once_the_same_pod_got_past_it(diagnose):
    unknown_tag = 'Warning  Failed  4m  kubelet  Failed to pull image "llm:9": manifest unknown'

    assert diagnose([UNSCHEDULED.format(""), SCHEDULED.format(""), unknown_tag])["cause"] == "image.not_found"
    assert diagnose([UNSCHEDULED.format("pod/a  "), SCHEDULED.format("pod/b  ")])["cause"] == "resource.capacity"


@pytest.mark.parametrize(
    ("ending", "cause"),
    [(traceback(OOM), "runtime.gpu_oom"), (["run.sh: line 9: 4711 Killed  python train.py"], "runtime.killed")],
)
def test_a_script_s_closing_words_do_not_undo_a_death(diagnose, ending, cause):
    assert diagnose([*steps(1, 9), *ending, "Training completed", *CHATTER])["cause"] == cause


def test_a_traceback_logged_as_handled_on_a_quiet_pod_is_not_the_cause(diagnose):
    handled = [BANNER, "WARNING skipping a bad sample", *traceback("OSError: image file is truncated")]

    assert diagnose(a=steps(1, 9), b=handled)["cause"] == "none"
    assert diagnose(a=[*steps(1, 9), watchdog(0)], b=[*handled, watchdog(1)])["cause"] == "network.collective_timeout"


def test_infiniband_errors_after_a_peer_s_death_do_not_outrank_it(diagnose):
    retries = "node-1:88:99 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.2<418> with error 12, opcode 0"

    assert diagnose(a=[retries], b=[BANNER, *torchrun_end([-15, -9], first=1, offset=2)])["rank"] == 3
    assert diagnose(a=[retries], b=[watchdog(2)])["cause"] == "network.fabric"


def test_a_kernel_message_from_long_before_the_job_is_not_its_cause(diagnose):
    job = ["2026-03-02 10:00:00 step 1/9 loss=2.5", *crash(0, "KeyError: 'x'")]
    xid = "NVRM: Xid (PCI:0000:3b:00): 94, pid=881, Contained: SM (0x1)"

    assert diagnose(train=job, dmesg=[f"[Fri Jan  2 03:00:00 2026] {xid}"])["cause"] == "runtime.exception"
    assert diagnose(train=job, dmesg=[f"[Mon Mar  2 02:00:01 2026] {xid}"])["cause"] == "hardware.gpu_memory"


def test_a_requeued_job_that_resumes_is_a_new_attempt(diagnose):
    lost = "slurmstepd: error: *** JOB 77 ON gpu-2 CANCELLED AT 2026-03-02T10:00:00 DUE TO NODE FAILURE ***"

    verdict = diagnose([*steps(1, 9), lost, "Resuming from step 5", *crash(3, OOM)])

    assert (verdict["cause"], verdict["earlier_errors"][0]["cause"]) == ("runtime.gpu_oom", "system.node_lost")


def test_steps_flushed_after_the_launcher_s_failure_line_are_no_restart(diagnose):
    closing, failed, *table = torchrun_end([-15, 1], first=1)

    verdict = diagnose([*crash(1, OOM), closing, failed, *steps(1, 20), *table])

    assert (verdict["cause"], verdict["rank"], verdict["earlier_errors"]) == ("runtime.gpu_oom", 1, [])
    assert verdict["progress"]["last_step"] == 20


def test_a_restart_that_shows_no_recovery_leaves_the_failure_standing(diagnose):
    agent = [
        "ERROR:torch.distributed.elastic.agent.server.local_elastic_agent:[default] Worker group failed",
        "INFO:torch.distributed.elastic.agent.server.api:[default] 2/3 attempts left; will restart worker group",
    ]
    log = [*steps(1, 9), *crash(1, OOM), launcher_failed(1, 1), *agent]

    assert diagnose(log)["cause"] == "runtime.gpu_oom"
    assert diagnose([*log, *steps(1, 9)])["cause"] == "none"
