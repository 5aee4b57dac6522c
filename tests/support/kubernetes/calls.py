"""Short ways for a test to run trainsleuth as a user does."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from click.testing import CliRunner

from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.cli.main import trainsleuth
from trainsleuth.model.usage import UsageQuery
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.reports.guard import guard

ROOT = Path(__file__).parents[3]
RUNS = ROOT / "tests/cases/runs"
ROLE = ROOT / "deploy/trainsleuth-reader.yaml"
GPU_OOM = """Traceback (most recent call last):
  File "/workspace/train.py", line 88, in <module>
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.15 GiB"""
PEER_LOST = """Traceback (most recent call last):
  File "/workspace/train.py", line 88, in <module>
    loss.backward()
RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.7]:21684"""


def ago(**length):
    return datetime.now(UTC) - timedelta(**length)


def ask(question, target=None, **options):
    """What `question(platform)` gives."""

    async def run():
        async with connect(target or Target(platform="kubernetes"), **options) as platform:
            return await question(platform)

    return asyncio.run(run())


def workloads(target=None, since=None, **query):
    return ask(lambda platform: platform.workloads(UsageQuery(since=since or ago(days=7), **query)), target)


def diagnose(job, *, now=None, recorder=None, **request):
    """The verdict as `--json` prints it, with the report under "report". It has passed the guard in both languages."""
    question = partial(diagnose_job, matcher=bundled_matcher(), **request)
    verdict = ask(question, Target(getattr(job, "id", job)), now=now, recorder=recorder)
    english, chinese = guard(verdict, "en"), guard(verdict, "zh")
    assert (english.data["broken_rule"], chinese.data["broken_rule"]) == (None, None)
    print(english.text, chinese.text, sep="\n~~~~\n")
    return {**english.data, "report": english.text}


def command(*arguments, status=0, stdin=None):
    """What the command prints, on both streams."""
    result = CliRunner().invoke(trainsleuth, [str(each) for each in arguments], input=stdin)
    print(result.output)
    assert result.exit_code == status
    return result.output


def answer(*arguments):
    return json.JSONDecoder().raw_decode(command(*arguments, "--json"))[0]


def refusal(*arguments):
    """The kind and the message of the error that the command ends in. It is worded in both languages."""
    assert "trainsleuth 在" not in command(*arguments, "--lang", "zh", status=2)
    error = json.loads(command(*arguments, "--json", status=2).splitlines()[-1])["error"]
    return error["kind"], error["message"]


def gaps(verdict):
    return {(gap["source"], gap["kind"]) for gap in verdict["coverage"]["gaps"]}


def ratings(verdict):
    return {each["name"]: each["rating"] for each in verdict["health"]["dimensions"]}


def train(pod, until=None, steps=30):
    """Logs a step a second, the last at `until`."""
    until = until or ago(seconds=2)
    lines = [f"step {step}/1000 loss={3 - step / 100:.3f} step_time=1.000s".encode() for step in range(1, steps + 1)]
    return pod.log_timed([(until - timedelta(seconds=steps - n), line) for n, line in enumerate(lines, 1)])


def time_out_without_rank_1(job):
    """All ranks trained until 40 minutes ago. The others then timed out, and worker-0 said nothing."""
    for rank, pod in enumerate(job.run(ago(hours=1))):
        train(pod, ago(minutes=40))
        timeout = (
            f"[rank{rank}]:[E ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective operation timeout: "
            "WorkNCCL(SeqNum=31, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600012 ms"
        )
        pod.log(timeout if rank != 1 else "", at=ago(minutes=30 if rank != 1 else 40)).exit(1)
    return job.mark("Failed")
