"""Times `trainsleuth logs` beside grep and drain3 on five synthetic logs, each of which ends in the same crash.

Usage: python benchmarks/log_speed.py [--sizes 40 400] [--runs 3]

Each figure is the best of the runs, for the whole process, with the file in the page cache; the tracebacks are slow,
and are read once. drain3 reads only the first megabytes of each log, and is reported as a rate.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

TRAINSLEUTH = [str(Path(sys.executable).with_name("trainsleuth")), "logs", "--json"]
GREP = ["grep", "-ciE", "error|exception|traceback|fatal|timeout|killed"]
DRAIN_MEGABYTES = 4
DRAIN = f"""
import sys
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
miner = TemplateMiner(config=TemplateMinerConfig())
for line in open(sys.argv[1]).readlines({DRAIN_MEGABYTES} * 10**6):
    miner.add_log_message(line)
"""
CRASH = "[rank5]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
SMALL_LOG = Path(__file__).parents[1] / "tests/cases/runs/disk-full/input"


def progress(number: int) -> str:
    return (
        f"2026-03-02 10:{number // 60 % 60:02}:{number % 60:02},{number % 997:03} INFO [rank {number % 8}] "
        f"step {number // 8}/9000000 loss={2 + number * 7919 % 1000 / 1000:.4f} lr=3.0e-04 step_time=0.512s\n"
    )


def megatron(number: int) -> str:
    line = (
        f" [2026-03-02 10:00:{number % 60:02}] iteration {number:8}/ 9000000 | consumed samples: {number * 512:12} | "
        "elapsed time per iteration (ms): 2104.2 | learning rate: 3.0E-04 | global batch size:   512 | "
        f"lm loss: 2.{number * 7919 % 1000:03}E+00 | loss scale: 1.0 | number of nan iterations:   0 |\n"
    )
    save = f"saving checkpoint at iteration {number}\n  successfully saved checkpoint from iteration {number}\n"
    return line if number % 200 else line + save


def nccl_debug(number: int) -> str:
    return (
        f"node-{number % 64}:{4100 + number % 8}:{4300 + number % 8} [{number % 8}] NCCL INFO AllReduce: "
        f"opCount {number:x} sendbuff 0x7f{number * 4096:010x} count 1048576 datatype 7 op 0 root 0 [nranks=512]\n"
    )


def repeated_warning(number: int) -> str:
    return (
        f"2026-03-02 10:00:{number % 60:02} WARNING sample {number}: OSError: image file is truncated "
        f"({number % 97} bytes not processed), skipping it\n"
    )


def tracebacks(number: int) -> str:
    prefix = f"[rank{number % 10_000}]: "
    frames = "".join(
        f'{prefix}  File "/opt/venv/lib/python3.11/site-packages/torch/m{depth}.py", line {depth}, in f\n'
        f"{prefix}    return forward_call(*args, **kwargs)\n"
        for depth in range(12)
    )
    return f"{prefix}Traceback (most recent call last):\n{frames}{prefix}RuntimeError: Connection closed by peer\n"


def write_log(path: Path, entry: Callable[[int], str], megabytes: int) -> None:
    with path.open("w", encoding="utf-8") as log:
        written = number = 0
        while written < megabytes * 10**6:
            written += log.write(entry(number))
            number += 1
        log.write(CRASH)


def measure(command: list[str], runs: int) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and output."""
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output = process.stdout.read() if process.stdout else b""
            usage = os.wait4(process.pid, 0)[2]
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1024, output))
    return min(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[40, 400], help="in megabytes")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print(f"small log: {measure([*TRAINSLEUTH, str(SMALL_LOG)], 10)[0]:.2f} s\n")
    print("| log | MB | grep | trainsleuth | ratio | memory | drain3 |\n|---|---|---|---|---|---|---|")
    for entry in (progress, megatron, nccl_debug, repeated_warning, tracebacks):
        for megabytes in arguments.sizes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "train.log")
                write_log(path, entry, megabytes)
                grep = measure([*GREP, str(path)], arguments.runs)[0]
                runs = 1 if entry is tracebacks else arguments.runs
                seconds, memory, output = measure([*TRAINSLEUTH, str(path)], runs)
                drain = DRAIN_MEGABYTES / measure([sys.executable, "-c", DRAIN, str(path)], 1)[0]
            verdict = json.loads(output)
            if (verdict["cause"], verdict["culprit"]["rank"]) != ("runtime.gpu_oom", 5):
                sys.exit(f"wrong verdict on {entry.__name__}: {verdict['summary']}")
            figures = f"{grep:.2f} s | {seconds:.2f} s | {seconds / grep:.1f} | {memory:.0f} MB | {drain:.1f} MB/s"
            print(f"| {entry.__name__} | {megabytes} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
