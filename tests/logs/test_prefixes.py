import json

import pytest

from tests.support.logs import BANNER, OOM, PEER_LOST, crash, torchrun_end, traceback


def interleaved(*logs):
    return [line for lines in zip(*logs, strict=True) for line in lines]


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank{}]: ",
        "[1,{}]<stderr>:",
        " {}: ",
        "2026-03-02T10:00:00.123456789Z [rank{}]: ",
        "2026-03-02T10:00:00.123456789+08:00 stderr F [rank{}]: ",
        "[pod/llm-worker-0/pytorch] [rank{}]: ",
        "10.0.0.7: [rank{}]: ",
        "0: [rank{}]: ",
        "\x1b[36m(Worker pid=41{0}, ip=10.0.0.7)\x1b[0m [rank{0}]: ",
        "\x1b[1;36m(VllmWorker rank={0} pid=41{0})\x1b[0;0m ERROR 03-02 10:00:00 [executor.py:527] ",
    ],
)
def test_interleaved_tracebacks_are_told_apart_by_their_prefixes(diagnose, prefix):
    logs = [traceback("Boom" if rank == 5 else PEER_LOST, prefix.format(rank)) for rank in (4, 5, 6)]

    verdict = diagnose(interleaved(*logs))

    assert (verdict["cause"], verdict["rank"]) == ("runtime.exception", 5)
    assert (verdict["evidence"][0]["line"], verdict["evidence"][0]["text"][-4:]) == (11, "Boom")
    assert "\x1b" not in json.dumps(verdict, ensure_ascii=False)


def test_pods_merged_by_kubectl_are_told_apart(diagnose):
    first = [f"[pod/llm-master-0/pytorch] {line}" for line in traceback(PEER_LOST)]
    second = [f"[pod/llm-worker-3/pytorch] {line}" for line in traceback(OOM)]

    verdict = diagnose(interleaved(first, second))

    assert (verdict["cause"], verdict["culprit"]["pod"]) == ("runtime.gpu_oom", "llm-worker-3")


def test_a_ray_actor_s_address_is_its_node(diagnose):
    assert diagnose(traceback(OOM, "(WorkerDict pid=77, ip=10.0.0.7) "))["culprit"]["node"] == "10.0.0.7"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda lines: [json.dumps({"log": line + "\n", "stream": "stderr"}) for line in lines],
        lambda lines: [json.dumps({"level": "error", "msg": "training failed", "exc_info": "\n".join(lines)})],
    ],
)
def test_lines_wrapped_in_json_are_unwrapped(diagnose, wrap):
    verdict = diagnose(wrap(crash(3, 'KeyError: "labels"')))

    assert (verdict["rank"], verdict["evidence"][0]["text"]) == (3, '[rank3]: KeyError: "labels"')


def test_a_local_rank_becomes_global_through_the_launcher_s_table(diagnose):
    verdict = diagnose([*traceback(OOM, "[default1]:"), *torchrun_end([-15, 1], first=1, offset=6, host="gpu-17")])

    assert verdict["culprit"] == {"rank": 7, "pod": None, "node": "gpu-17", "local_rank": 1}


def test_a_local_rank_stays_local_when_nothing_places_it(diagnose):
    verdict = diagnose(traceback(OOM, "[default1]:"))

    assert (verdict["rank"], verdict["culprit"]["local_rank"]) == (None, 1)


def test_deepspeed_s_own_lines_do_not_hide_the_rank_s_error(diagnose):
    log = [
        "[2026-03-02 10:00:00,000] [INFO] [launch.py:146:main] WORLD INFO DICT: {'a': [0, 1], 'b': [0, 1]}",
        *crash(3, OOM),
        "[2026-03-02 10:00:09,000] [INFO] [launch.py:319:sigkill_handler] Killing subprocess 500",
        "[2026-03-02 10:00:09,000] [ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code = 1",
    ]

    verdict = diagnose(log)

    assert (verdict["cause"], verdict["rank"]) == ("runtime.gpu_oom", 3)


def test_each_slurm_task_that_runs_a_launcher_is_a_pod(diagnose):
    waiting = [BANNER, *traceback(PEER_LOST), *torchrun_end([1, -15], first=0)]
    crashed = [BANNER, *traceback(OOM), *torchrun_end([-15, 1], first=1, offset=2, host="node-b")]

    verdict = diagnose(interleaved([f"0: {line}" for line in waiting], [f"1: {line}" for line in crashed]))

    assert (verdict["rank"], verdict["culprit"]["node"]) == (3, "node-b")


def test_a_slurm_task_that_runs_torchrun_is_a_node_not_a_rank(diagnose):
    log = [*traceback(OOM), *traceback(OOM), *torchrun_end([1, 1], first=0, offset=6)]

    assert diagnose([f"3: {line}" for line in log])["rank"] is None


@pytest.mark.parametrize(
    ("line", "cause", "rank"),
    [
        (
            "mpirun noticed that process rank 6 with PID 0 on node gpu-2 exited on signal 9 (Killed).",
            "runtime.killed",
            6,
        ),
        ("srun: error: gpu-2: task 6: Segmentation fault (core dumped)", "runtime.native_crash", 6),
        ("[ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code = -9", "runtime.killed", None),
        ("ProcessExitedException: process 1 terminated with signal SIGSEGV", "runtime.native_crash", None),
    ],
)
def test_a_launcher_s_report_gives_the_signal_and_the_rank(diagnose, line, cause, rank):
    verdict = diagnose([line])

    assert (verdict["cause"], verdict["rank"], verdict["evidence"][0]["text"]) == (cause, rank, line)


def test_a_progress_bar_s_redrawings_keep_one_line_number(diagnose):
    bar = "\r".join(f" {step}%|█ | {step}/100 [00:10<01:00,  1.50it/s]" for step in range(40))

    verdict = diagnose([bar + "[rank2]: Traceback (most recent call last):", *crash(2, OOM)[1:]])

    assert (verdict["rank"], verdict["evidence"][0]["line"], verdict["progress"]["last_step"]) == (2, 4, 39)


def test_no_break_spaces_from_a_web_console_read_as_spaces(diagnose):
    verdict = diagnose([line.replace(" ", "\xa0") for line in traceback(OOM, "[rank3]: ")])

    assert (verdict["cause"], verdict["rank"]) == ("runtime.gpu_oom", 3)
