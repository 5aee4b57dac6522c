"""Records real multi-node PyTorch jobs, each with a known fault, as case folders.

Usage, on Linux, with a Python that has torch, psutil and tqdm (and transformers, accelerate and lightning for the
jobs that use them):

    nice -n 10 python benchmarks/recorder/record.py tests/cases/runs [NAME ...]

The jobs and their labels are in `jobs.toml`; without names, those that have no folder yet are recorded. Each "node"
is one launcher on 127.0.0.1. Its output is kept as printed, except that this machine's paths and host name, and
links to a package index, are replaced. Which rank fails first is a race, so read a new recording before trusting
its label.

PyTorch's store listens on every interface: on a shared network, record inside `unshare --net` with `lo` up.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

HERE = Path(__file__).parent
LOOPBACK = "127.0.0.1"
TIME_LIMIT_SECONDS = 240


@dataclass(frozen=True)
class Job:
    """One table of `jobs.toml`."""

    injected: str
    expected: dict[str, Any]
    command: str = "train.py"
    faults: str = ""  # Space-separated NAME:RANK:STEP; see workspace/hooks.py.
    nodes: int = 2
    ranks_per_node: int = 2
    launcher: str = "static"  # torchrun's rendezvous backend, static or c10d, or "spawn" for mp.spawn.
    torchrun_flags: str = ""
    env: dict[str, str] = field(default_factory=dict)
    timestamps: bool = False
    wrong_port_node: int | None = None
    signal_name: str = "SIGTERM"  # SIGKILL takes the workers too, as the loss of a pod does.
    signal_nodes: list[int] = field(default_factory=list)
    signal_after: str = ""  # Text that some node must have printed first.
    linger_seconds: float = 45  # How long to keep reading once the first launcher has ended.


class Node:
    """A running launcher and what it has printed."""

    def __init__(self, job: Job, index: int, port: int, workspace: Path) -> None:
        self.pod = f"llm-worker-{index - 1}" if index else "llm-master-0"
        self.workspace = workspace
        self.lines: list[tuple[datetime, str]] = []
        self.workers: set[psutil.Process] = set()
        self.launcher = psutil.Popen(
            launch_command(job, index, port, self.pod),
            cwd=workspace,
            env=environment(job, index, port) | {"TMPDIR": str(workspace)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        # Bytes, because text mode would turn a progress bar's carriage returns into new lines.
        for line in self.launcher.stdout:
            self.lines.append((datetime.now(UTC), line.decode(errors="replace")))

    def track_workers(self) -> None:
        """Remembers the launcher's descendants, which can outlive it."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self.workers.update(self.launcher.children(recursive=True))

    def send(self, number: signal.Signals) -> None:
        self.track_workers()
        for process in [self.launcher, *self.workers] if number == signal.SIGKILL else [self.launcher]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def anonymise(self, text: str) -> str:
        for path, stand_in in (self.workspace, "/workspace"), (sys.prefix, "/opt/venv"), (sys.base_prefix, "/usr"):
            text = text.replace(str(path), stand_in)
        text = re.sub(r"https://[\w.]+/project/", "https://packages.example/project/", text)
        text = re.sub(r"(?m)^(  host +: )\S+", rf"\g<1>{self.pod}", text)
        return re.sub(rf"\b{re.escape(socket.gethostname())}(?![A-Za-z0-9])", self.pod, text)

    def files(self, timestamps: bool) -> dict[Path, str]:
        """The console output so far and the contents of torchrun's log folder, by path within a case's input."""
        console = "".join(
            (f"{when:%Y-%m-%dT%H:%M:%S.%f}000Z " if timestamps else "") + self.anonymise(line)
            for when, line in self.lines
        )
        files = {Path(f"{self.pod}.log"): console}
        for path in (self.workspace / "logs" / self.pod).rglob("*"):
            if path.is_file():
                files[path.relative_to(self.workspace)] = self.anonymise(path.read_bytes().decode(errors="replace"))
        return files


def launch_command(job: Job, index: int, port: int, pod: str) -> list[str]:
    script = shlex.split(job.command)
    if job.launcher == "spawn":
        return [sys.executable, "-u", *script, f"--spawn={job.ranks_per_node}"]
    if job.launcher == "c10d":
        rendezvous = (
            f"--rdzv-backend=c10d --rdzv-id=llm --rdzv-endpoint={LOOPBACK}:{port} --local-addr={LOOPBACK} "
            f"--rdzv-conf=is_host={int(index == 0)}"
        )
    else:
        rendezvous = f"--node-rank={index} --master-addr={LOOPBACK} --master-port={port}"
    flags = f"--nnodes={job.nodes} --nproc-per-node={job.ranks_per_node} {rendezvous} {job.torchrun_flags}"
    return [str(Path(sys.executable).with_name("torchrun")), *shlex.split(flags.format(pod=pod)), *script]


def environment(job: Job, index: int, port: int) -> dict[str, str]:
    """Built from nothing, so that none of the caller's variables can reach a log."""
    variables = {"PATH": os.defpath, "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "FAULTS": job.faults}
    if job.launcher == "spawn":
        variables |= {
            "MASTER_ADDR": LOOPBACK,
            "MASTER_PORT": str(port),
            "NODE_RANK": str(index),
            "WORLD_SIZE": str(job.nodes * job.ranks_per_node),
            "OMP_NUM_THREADS": "1",
        }
    return variables | job.env


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def supervise(job: Job, nodes: list[Node]) -> None:
    """Sends the job's signal, and returns when every launcher has ended or time is up."""
    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    to_signal = [nodes[index] for index in job.signal_nodes]
    while time.monotonic() < deadline:
        for node in nodes:
            node.track_workers()
        if to_signal and any(job.signal_after in line for node in nodes for _, line in node.lines):
            while to_signal:
                to_signal.pop().send(signal.Signals[job.signal_name])
        ended = [node.launcher.poll() is not None for node in nodes]
        if all(ended):
            break
        if any(ended):
            deadline = min(deadline, time.monotonic() + job.linger_seconds)
        time.sleep(0.25)
    for node in nodes:
        node.reader.join(timeout=1)


@contextlib.contextmanager
def launched(job: Job, folders: Iterable[str] = ()) -> Iterator[list[Node]]:
    """Starts the job in a workspace that has these empty folders, and kills what is left of it on leaving."""
    with contextlib.ExitStack() as cleanup:
        workspace = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(HERE / "workspace", workspace, dirs_exist_ok=True)
        for folder in folders:
            (workspace / folder).mkdir()
        # Bound and never listening: connections are refused, and no other program can take the port.
        closed = cleanup.enter_context(socket.socket())
        closed.bind((LOOPBACK, 0))
        port = free_port()
        nodes = []
        for index in range(job.nodes):
            node = Node(job, index, closed.getsockname()[1] if index == job.wrong_port_node else port, workspace)
            cleanup.callback(node.launcher.wait)
            cleanup.callback(node.send, signal.SIGKILL)
            nodes.append(node)
        yield nodes


def run(job: Job) -> dict[Path, str | bytes]:
    """Runs the job and returns its logs as they stood before anything left over was killed."""
    with launched(job) as nodes:
        supervise(job, nodes)
        return {path: text for node in nodes for path, text in node.files(job.timestamps).items()}


def write_label(job: Job, folder: Path) -> None:
    launcher = "mp.spawn" if job.launcher == "spawn" else "torchrun"
    origin = (
        f"recorded: {launcher}, torch {version('torch')}, {job.nodes} nodes x {job.ranks_per_node} ranks "
        f"on one machine, gloo, injected: {job.injected}"
    )
    label = job.expected | {"origin": origin, "label": "known from the injection"}
    (folder / "expected.json").write_text(json.dumps(label, indent=2) + "\n", encoding="utf-8")


def write_case(job: Job, files: dict[Path, str | bytes], folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    for path, text in files.items():
        target = folder / "input" / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text.encode() if isinstance(text, str) else text)
    write_label(job, folder)


def load_jobs(table: str) -> dict[str, Job]:
    tables = tomllib.loads((HERE / table).read_text(encoding="utf-8"))
    return {name: Job(**table) for name, table in tables.items()}


def main(run: Callable[[Job], dict[Path, str | bytes]], table: str, usage: str) -> None:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="the folder that holds the cases")
    parser.add_argument("names", nargs="*", help="jobs to record, replacing their folders")
    args = parser.parse_args()
    jobs = load_jobs(table)
    if unknown := set(args.names) - set(jobs):
        parser.error(f"not in {table}: {', '.join(sorted(unknown))}")
    for name in args.names or [name for name in jobs if not (args.output / name).exists()]:
        job, started = jobs[name], time.monotonic()
        files = run(job)
        write_case(job, files, args.output / name)
        shown = any(job.expected.get("evidence", "") in text for text in files.values() if isinstance(text, str))
        warning = "" if shown else ", but the expected evidence is not in its logs"
        print(f"{name}: recorded in {time.monotonic() - started:.0f} s{warning}", flush=True)


if __name__ == "__main__":
    main(run, "jobs.toml", __doc__)
