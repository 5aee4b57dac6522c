"""Records the dumps of real PyTorch jobs that hang, each with a known fault, and what `torchfrtrace` says of them.

Usage, on Linux, with a Python that has torch, psutil, tabulate and py-spy, as a user who may trace processes:

    nice -n 10 python benchmarks/recorder/record_hangs.py tests/cases/hangs [NAME ...]

The jobs and their labels are in `hangs.toml`. A case's `input` has one folder for each way of taking dumps.
What record.py says of paths and of shared networks holds here too.
"""

import contextlib
import json
import pickle
import pickletools
import re
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from record import TIME_LIMIT_SECONDS, Job, Node, launched, main

PROGRAMS = Path(sys.executable).parent
WRITTEN_BY_RANKS = ("faulthandler", "flight", "flight-json")
QUIET_SECONDS = 6


def wait_until_hung(nodes: list[Node]) -> None:
    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    printed = -1
    while time.monotonic() < deadline and (printed < len(nodes[0].lines) or not has_stepped(nodes[0])):
        printed = len(nodes[0].lines)
        time.sleep(QUIET_SECONDS)
        for node in nodes:
            node.track_workers()


def has_stepped(node: Node) -> bool:
    return any("step 3/" in line for _, line in node.lines)


def py_spy(process: psutil.Process, *flags: str) -> str:
    command = [PROGRAMS / "py-spy", "dump", "--pid", str(process.pid), *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def take_dumps(node: Node) -> dict[Path, str]:
    files = {Path(f"py-spy-tree/{node.pod}.txt"): py_spy(node.launcher, "--subprocesses")}
    for worker in node.launcher.children():
        rank = worker.environ()["RANK"]
        files[Path(f"py-spy/rank{rank}.txt")] = py_spy(worker, "--nonblocking")
        files[Path(f"py-spy-json/rank{rank}.json")] = py_spy(worker, "--nonblocking", "--json")
        for number in signal.SIGUSR1, signal.SIGUSR2:
            worker.send_signal(number)
            time.sleep(0.5)
    return {path: node.anonymise(text) for path, text in files.items()}


def anonymise_pickle(data: bytes, anonymise: Callable[[str], str]) -> bytes:
    """Replaces strings in place, so that every other byte stays as PyTorch's own pickler wrote it."""
    operations = list(pickletools.genops(data))
    ends = [start for _, _, start in operations[1:]] + [len(data)]
    parts = []
    for (opcode, value, start), end in zip(operations, ends, strict=True):
        text = anonymise(value).encode() if opcode.name == "BINUNICODE" else None
        parts.append(data[start:end] if text is None else b"X" + struct.pack("<I", len(text)) + text)
    return b"".join(parts)


def ask_torchfrtrace(workspace: Path) -> str:
    """With gloo, a dump's groups have no names, and torchfrtrace ends in a KeyError. It gets copies that name them."""
    named = workspace / "flight-named"
    named.mkdir()
    for path in (workspace / "flight").iterdir():
        groups = json.loads((workspace / f"groups-{path.name.rpartition('_')[2]}.json").read_bytes())
        (named / path.name).write_bytes(pickle.dumps(pickle.loads(path.read_bytes()) | {"pg_config": groups}))
    command = [PROGRAMS / "torchfrtrace", named, "--allow-incomplete-ranks"]
    answer = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False).stdout
    return re.sub(r"(?m) +$", "", answer)


def run(job: Job) -> dict[Path, str | bytes]:
    files: dict[Path, str | bytes] = {}
    with launched(job, folders=WRITTEN_BY_RANKS) as nodes:
        workspace, anonymise = nodes[0].workspace, nodes[0].anonymise
        wait_until_hung(nodes)
        if "--timeout" in job.command:
            with contextlib.suppress(psutil.TimeoutExpired):
                for node in nodes:
                    node.launcher.wait(TIME_LIMIT_SECONDS)
        else:
            for node in nodes:
                files |= take_dumps(node)
            (workspace / "dump-now").touch()
        time.sleep(QUIET_SECONDS)
        for node in nodes:
            files |= {"logs" / path: text for path, text in node.files(job.timestamps).items()}
        for folder in WRITTEN_BY_RANKS:
            for path in (workspace / folder).iterdir():
                data = path.read_bytes()
                if folder == "flight":
                    files[path.relative_to(workspace)] = anonymise_pickle(data, anonymise)
                elif "--timeout" not in job.command or data:
                    files[path.relative_to(workspace)] = anonymise(data.decode())
        files[Path("../torchfrtrace.txt")] = anonymise(ask_torchfrtrace(workspace))
    return files


if __name__ == "__main__":
    main(run, "hangs.toml", __doc__)
