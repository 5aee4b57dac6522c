"""The faults a training script can be given, as space-separated NAME:RANK:STEP in the variable FAULTS.

RANK may be `all`. Step 0 is before the process group exists. A fault fires once, so a restarted job gets past it.
The functions are named for the work they imitate because their names appear in the recorded tracebacks.
"""

import json
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

log = logging.getLogger("train")
NOBODY = 65534


@dataclass
class State:
    """The parts of a training loop that a fault may alter."""

    rank: int
    batches: Iterator[torch.Tensor] = field(default_factory=lambda: iter(()))
    loss_weight: float = 1.0
    forward_delay: float = 0.0
    checkpoint_dir: Path = Path("checkpoints")


class Shard(Dataset[torch.Tensor]):
    """Its index lists more samples than it holds."""

    def __init__(self, held: int) -> None:
        self.samples = list(torch.randint(256, (held, 33)))

    def __len__(self) -> int:
        return 4096

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.samples[index]


def wait_for_shard(state: State) -> None:
    time.sleep(3600)


def suspend(state: State) -> None:
    os.kill(os.getpid(), signal.SIGSTOP)


def sync_config(state: State) -> None:
    dist.broadcast(torch.zeros(4), src=0)


def reduce_extra_metrics(state: State) -> None:
    dist.all_reduce(torch.zeros(4096))


def reduce_class_counts(state: State) -> None:
    """For all ranks at once: the last one has seen two more classes."""
    dist.all_reduce(torch.zeros(12 if state.rank == dist.get_world_size() - 1 else 10))


def start_validation(state: State) -> None:
    dist.barrier()


def fetch_rewards(state: State) -> None:
    """Waits for the next rank, which sends nothing."""
    dist.recv(torch.zeros(8), src=(state.rank + 1) % dist.get_world_size(), tag=7)


def finish_data(state: State) -> None:
    state.batches = iter(())


def check_vocabulary(state: State) -> None:
    sys.exit("tokenizer has 32003 entries but the embedding table has 32000, stopping")


def leave(state: State) -> None:
    os._exit(3)


def call_extension(state: State) -> None:
    os.abort()


def limit_memory() -> None:
    limit = psutil.Process().memory_info().vms + 2**28
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def build_cache(state: State) -> None:
    limit_memory()
    torch.empty(2**31)


def read_corpus(state: State) -> None:
    limit_memory()
    bytearray(2**33)


def write_metrics(state: State) -> None:
    folder = Path(f"metrics-{state.rank}").absolute()
    folder.mkdir(mode=0o555)
    user = os.geteuid()
    os.seteuid(user or NOBODY)  # Root ignores file modes.
    try:
        (folder / "metrics.jsonl").write_text("{}\n", encoding="utf-8")
    finally:
        os.seteuid(user)


def read_settings(state: State) -> str:
    return os.environ["DATA_ROOT"]


def open_next_shard(state: State) -> None:
    state.batches = iter(DataLoader(Shard(held=20), batch_size=8, num_workers=1))


def restart_loader(state: State) -> None:
    state.batches = iter(DataLoader(Shard(held=4096), batch_size=8, num_workers=1))
    next(state.batches)
    psutil.Process().children()[-1].kill()
    time.sleep(5)


def load_manifest(state: State) -> None:
    try:
        Path("data/manifest-00017.json").absolute().read_bytes()
    except OSError as error:
        raise RuntimeError("could not prepare shard 17") from error


def pack_sequences(state: State) -> None:
    torch.stack([torch.zeros(32), torch.zeros(29)])


def reweight(state: State) -> None:
    state.loss_weight = float("nan")


def slow_down(state: State) -> None:
    state.forward_delay = 0.6


def move_checkpoints(state: State) -> None:
    state.checkpoint_dir = Path("scratch")
    state.checkpoint_dir.mkdir()
    (state.checkpoint_dir / "latest.pt.tmp").symlink_to("/dev/full")


def parse_sample(state: State) -> None:
    try:
        json.loads('{"text": "an unfinished')
    except json.JSONDecodeError:
        log.exception("could not parse a sample, skipping it")


def report_settings(state: State) -> None:
    log.info("settings: abort_on_nan=True retry_on_oom=True timeout=1800 max_failures=3 error_log=errors.txt")
    log.info("health check passed: 0 errors, 0 failed ranks, 0 ECC errors, no NaN or Inf in the weights")
    log.warning("if you see CUDA out of memory, lower --micro-batch-size")
    log.info("sample: 'My build dies with Segmentation fault (core dumped), what should I try?'")
    log.info("eval: word_error_rate=0.182 killed_neurons=0 timeouts=0")


FAULTS: dict[str, Callable[[State], object]] = {
    "hang": wait_for_shard,
    "sigstop": suspend,
    "other_collective": sync_config,
    "barrier": start_validation,
    "unanswered_recv": fetch_rewards,
    "other_shape": reduce_extra_metrics,
    "uneven_shapes": reduce_class_counts,
    "out_of_data": finish_data,
    "exit_message": check_vocabulary,
    "exit_code": leave,
    "abort": call_extension,
    "allocator_failure": build_cache,
    "memory_error": read_corpus,
    "permission": write_metrics,
    "missing_variable": read_settings,
    "loader_exception": open_next_shard,
    "loader_killed": restart_loader,
    "chained_exception": load_manifest,
    "ragged_batch": pack_sequences,
    "nan": reweight,
    "straggler": slow_down,
    "checkpoint_disk_full": move_checkpoints,
    "caught_exception": parse_sample,
    "alarming_words": report_settings,
}


def before_step(state: State, step: int) -> None:
    for entry in os.environ.get("FAULTS", "").split():
        name, rank, due = entry.split(":")
        fired = Path(f"fired-{name}-{state.rank}-{due}")
        if rank in ("all", str(state.rank)) and int(due) == step and not fired.exists():
            fired.touch()
            action = FAULTS[name]
            action(state)
