"""A synthetic job of any size, served from a process of its own so that its cost is not counted as the client's.

Every rank prints each step, so that every log fills the first request. All pods fail in the same second. In a "crash"
one rank prints why; in a "hang" one rank prints nothing, and all the others time out. Signatures are not checked.
"""

import asyncio
import json
import random
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qsl

from tests.support.pai.jobs import JOB_ID, NOW, make_job
from tests.support.pai.server import environment

RANKS_PER_POD = 8
CAUSES = {"crash": "runtime.gpu_oom", "hang": "runtime.collective_mismatch"}
_END = NOW - timedelta(minutes=5)
_STEPS = 40
_ELASTIC = f"{_END:%m%d %H:%M:%S}.293000 17 torch/distributed/elastic/multiprocessing/api.py:1002]"
_OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
_PEER_LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.{0}.{1}]:{2}"
_TIMED_OUT = (
    "[rank{0}]:[E{1:%m%d %H:%M:%S}.{2:09} ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation"
    " timeout: WorkNCCL(SeqNum=4012, OpType=ALLREDUCE, NumelIn=1024, NumelOut=1024, Timeout(ms)=600000) ran for"
    " 600{3:03} milliseconds before timing out."
)


def culprit(pods, job_id=JOB_ID):
    """As a verdict names it."""
    node = pods * 5 // 7
    return {"rank": node * RANKS_PER_POD + 5, "pod": f"{job_id}-worker-{node - 1}", "node": f"gpu-node-{node:02}"}


@contextmanager
def large_job(story, pods, latency=0.0, small="dlcsmall"):
    """Yields the environment variables that point trainsleuth at the job `JOB_ID`, and at a crash of two pods."""
    command = [sys.executable, "-m", __name__, story, str(pods), str(latency), small]
    root = Path(__file__).parents[3]
    # It ends when its input closes, so it cannot outlive a killed run.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root) as server:
        yield environment(f"127.0.0.1:{int(server.stdout.readline())}")


class _Story:
    def __init__(self, story, pods, job_id=JOB_ID):
        self._story, self._culprit = story, culprit(pods)["rank"]
        self.job = make_job("Failed", job_id=job_id, pods=pods, finished=_END)
        last_step = _END - timedelta(seconds=600 if story == "hang" else 1)
        self._steps = [(step, f"{last_step - timedelta(seconds=2 * (_STEPS - step)):%F %T}") for step in range(_STEPS)]

    def answer(self, target):
        path, _, query = target.partition("?")
        if path.endswith(self.job.id):
            return self.job.wire
        if not path.endswith("/logs"):
            return {"Events": [], "Jobs": [], "PodMetrics": [], "TotalCount": 0}
        role, index = path.split("/")[-2].split("-")[-2:]
        return {"Logs": self._log(int(index) + (role == "worker"), int(dict(parse_qsl(query))["MaxLines"]))}

    def _log(self, node, limit):
        ranks, chance = range(node * RANKS_PER_POD, (node + 1) * RANKS_PER_POD), random.Random(node)
        ending = [line for rank in ranks for line in self._last_words(rank, chance)] + self._summary(node, ranks)
        lines = [
            f"{time},{100 + rank % 900} INFO [rank {rank}] step {step}/9000 loss={5 - step / 50 + rank / 1e6:.6f}"
            f" lr=3.0e-04 tokens/s={4000 + (rank + step) % 97} step_time=2.0{rank % 10}s"
            for step, time in self._steps[-(limit // RANKS_PER_POD + 1) :]
            for rank in ranks
        ]
        return (lines + ending)[-limit:]

    def _last_words(self, rank, chance):
        if self._story == "hang":
            timed_out = _TIMED_OUT.format(rank, _END, chance.randrange(10**9), chance.randrange(100))
            return [] if rank == self._culprit else [timed_out]
        peer = chance.randrange(256), chance.randrange(256), chance.randrange(10_000, 60_000)
        return [
            f"[rank{rank}]: Traceback (most recent call last):",
            f'[rank{rank}]:   File "/workspace/train.py", line 115, in main',
            f"[rank{rank}]:     loss.backward()",
            f"[rank{rank}]: {_OUT_OF_MEMORY if rank == self._culprit else _PEER_LOST.format(*peer)}",
        ]

    def _summary(self, node, ranks):
        code = -6 if self._story == "hang" else 1
        return [
            *(f"W{_ELASTIC} Sending process {100 + local} closing signal SIGTERM" for local in range(1, RANKS_PER_POD)),
            f"E{_ELASTIC} failed (exitcode: {code}) local_rank: 0 (pid: 100) of binary: /opt/venv/bin/python",
            "Traceback (most recent call last):",
            '  File "/opt/site-packages/torch/distributed/launcher/api.py", line 383, in launch_agent',
            "    raise ChildFailedError(",
            "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
            "=" * 60,
            "train.py FAILED",
            "-" * 60,
            "Root Cause (first observed failure):",
            "[0]:",
            f"  time      : {_END:%F_%T}",
            f"  host      : {self.job.id}-{f'worker-{node - 1}' if node else 'master-0'}",
            f"  rank      : {ranks[0]} (local_rank: 0)",
            f"  exitcode  : {code} (pid: 100)",
            "  error_file: <N/A>",
            "=" * 60,
        ]


async def _serve(large, small, latency):
    loop = asyncio.get_running_loop()

    async def converse(reader, writer):
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                due = loop.time() + latency
                target = head.split()[1].decode()
                body = json.dumps((small if small.job.id in target else large).answer(target)).encode()
                await asyncio.sleep(due - loop.time())
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=256)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    story, pods, latency, small = sys.argv[1:]
    asyncio.run(_serve(_Story(story, int(pods)), _Story("crash", 2, small), float(latency)))
