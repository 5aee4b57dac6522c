"""Training loops that hang for good, and answer a request for their dumps. record_hangs.py starts it."""

import argparse
import faulthandler
import itertools
import json
import os
import signal
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import hooks
import torch
import torch.distributed as dist
from model import TinyModel, make_tokens
from torch import nn
from torch._C._distributed_c10d import _dump_fr_trace, _dump_fr_trace_json
from torch.utils.data import DataLoader, Dataset

RANK = int(os.environ["RANK"])
Step = Callable[[], float]


class Corpus(Dataset[torch.Tensor]):
    def __init__(self, blocks_at: int | None) -> None:
        self.blocks_at = blocks_at

    def __len__(self) -> int:
        return 2**20

    def __getitem__(self, index: int) -> torch.Tensor:
        if index == self.blocks_at:
            # Opening a pipe that nothing writes to blocks, as a read from a dead mount does.
            os.mkfifo(f"shard-{RANK}.bin")
            Path(f"shard-{RANK}.bin").read_bytes()
        return make_tokens(1)[0]


def data_parallel(args: argparse.Namespace, state: hooks.State) -> Step:
    model = nn.parallel.DistributedDataParallel(TinyModel())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    corpus = Corpus(blocks_at=40 if args.blocked_loader == RANK else None)
    state.batches = iter(DataLoader(corpus, batch_size=8, num_workers=args.workers))

    def train_step() -> float:
        tokens = next(state.batches)
        loss = model(tokens)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return train_step


def tensor_and_data_parallel(args: argparse.Namespace, state: hooks.State) -> Step:
    mesh = dist.init_device_mesh("cpu", (dist.get_world_size() // 2, 2), mesh_dim_names=("dp", "tp"))

    def train_step() -> float:
        activations, gradients = torch.rand(8, 64), torch.rand(4096)
        dist.all_reduce(activations, group=mesh.get_group("tp"))
        dist.all_reduce(gradients, group=mesh.get_group("dp"))
        return activations.mean().item()

    return train_step


def pipeline(args: argparse.Namespace, state: hooks.State) -> Step:
    last = dist.get_world_size() - 1

    def train_step() -> float:
        activations = torch.rand(8, 64)
        if RANK > 0:
            dist.recv(activations, RANK - 1)
        if last > RANK:
            dist.send(activations, RANK + 1)
            dist.recv(activations, RANK + 1)
        if RANK > 0:
            dist.send(activations, RANK - 1)
        return activations.mean().item()

    return train_step


LOOPS = {"ddp": data_parallel, "mesh": tensor_and_data_parallel, "pipeline": pipeline}


def write_flight_record() -> None:
    Path(f"flight/comm_lib_trace_rank_{RANK}").write_bytes(_dump_fr_trace())
    Path(f"flight-json/trace_{RANK}.json").write_bytes(_dump_fr_trace_json())


def write_groups() -> None:
    """What NCCL would put in a dump's `pg_config`, and gloo does not."""
    groups = {
        group.group_name: {"desc": group.group_desc, "ranks": str(dist.get_process_group_ranks(group))}
        for group in dist.distributed_c10d._world.pg_map
    }
    Path(f"groups-{RANK}.json").write_text(json.dumps(groups), encoding="utf-8")


def serve_dumps() -> None:
    while not Path("dump-now").exists():
        time.sleep(0.2)
    write_flight_record()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loop", choices=LOOPS, default="ddp")
    parser.add_argument("--workers", type=int, default=0, help="data-loader workers")
    parser.add_argument("--blocked-loader", type=int, help="the rank whose data set blocks")
    parser.add_argument("--timeout", type=int, default=1800, help="seconds that a collective may take")
    args = parser.parse_args()
    faulthandler.register(signal.SIGUSR1, Path(f"faulthandler/rank{RANK}.txt").open("wb"))  # noqa: SIM115
    faulthandler.register(signal.SIGUSR2)
    threading.Thread(target=serve_dumps, daemon=True).start()
    dist.init_process_group("gloo")
    state = hooks.State(RANK)
    train_step = LOOPS[args.loop](args, state)
    write_groups()
    dist.barrier()
    dist.group.WORLD.set_timeout(timedelta(seconds=args.timeout))
    try:
        for step in itertools.count(1):
            hooks.before_step(state, step)
            loss = train_step()
            if RANK == 0:
                print(f"step {step}/9000 loss={loss:.4f}", flush=True)
            time.sleep(0.05)
    except RuntimeError:
        # As NCCL's watchdog does. The wait keeps the launcher from ending the others before they have written.
        write_flight_record()
        time.sleep(5)
        raise


main()
