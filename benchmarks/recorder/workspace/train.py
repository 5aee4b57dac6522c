"""A hand-written DDP or FSDP training loop. record.py starts it; hooks.py holds its faults."""

import argparse
import itertools
import logging
import os
import time
from datetime import timedelta
from pathlib import Path

import hooks
import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from model import TinyModel, make_tokens
from progress import FORMATS, Step
from torch import nn
from torch.distributed.elastic.multiprocessing.errors import record

log = logging.getLogger("train")
LEARNING_RATE = 3e-3
# Stands in for a real model's compute, so that steps are further apart than the scheduler's jitter.
STEP_SECONDS = 0.05


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--progress", choices=FORMATS, default="plain")
    parser.add_argument("--fsdp", action="store_true")
    parser.add_argument("--save-every", type=int, help="save a checkpoint this often, and resume from one")
    parser.add_argument("--record-errors", action="store_true", help="hand tracebacks to torchrun's summary")
    parser.add_argument("--init-timeout", type=int, default=90, help="seconds")
    parser.add_argument("--reuse-store", action="store_true", help="keep the store's keys across restarts")
    parser.add_argument("--spawn", type=int, help="start this many ranks with mp.spawn")
    return parser.parse_args()


def join_group(timeout: timedelta, reuse_store: bool) -> None:
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    if restarts == "0" or reuse_store:
        dist.init_process_group("gloo", timeout=timeout)
        return
    # The launcher's store still holds the last attempt's addresses, and gloo would dial them.
    store, rank, world_size = next(dist.rendezvous("env://", timeout=timeout))
    store = dist.PrefixStore(f"attempt-{restarts}", store)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size, timeout=timeout)


def distribute(model: nn.Module, fsdp: bool) -> nn.Module:
    if not fsdp:
        return nn.parallel.DistributedDataParallel(model)
    # Imported here because it adds a second to every rank's start.
    from torch.distributed.fsdp import fully_shard

    return fully_shard(model, mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),)))


def save_checkpoint(model: nn.Module, step: int, folder: Path) -> None:
    if dist.get_rank() == 0:
        folder.mkdir(exist_ok=True)
        log.info("saving checkpoint at step %d to %s", step, folder.absolute())
        torch.save({"step": step, "model": model.state_dict()}, folder / "latest.pt.tmp")
        (folder / "latest.pt.tmp").replace(folder / "latest.pt")
        log.info("saved checkpoint at step %d", step)
    dist.barrier()


def resume(model: nn.Module, folder: Path) -> int:
    if not (folder / "latest.pt").exists():
        return 0
    checkpoint = torch.load(folder / "latest.pt")
    model.load_state_dict(checkpoint["model"])
    log.info("resumed from %s at step %d", (folder / "latest.pt").absolute(), checkpoint["step"])
    return int(checkpoint["step"])


def train(args: argparse.Namespace, state: hooks.State) -> None:
    model = distribute(TinyModel(), args.fsdp)
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE)
    done = resume(model, state.checkpoint_dir)
    dist.barrier()
    # Ranks start far apart on a busy machine, so the short timeout applies only from here.
    dist.group.WORLD.set_timeout(timedelta(seconds=10))
    for step in range(done + 1, args.steps + 1):
        started = time.perf_counter()
        hooks.before_step(state, step)
        tokens = next(state.batches, None)
        if tokens is None:
            return
        loaded = time.perf_counter()
        loss = model(tokens) * state.loss_weight
        time.sleep(STEP_SECONDS + state.forward_delay)
        forward_time = time.perf_counter() - loaded
        if not loss.isfinite():
            raise FloatingPointError(f"loss is {loss.item()} at step {step}")
        loss.backward()
        grad_norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        optimizer.step()
        optimizer.zero_grad()
        mean_loss = loss.detach() / dist.get_world_size()
        dist.all_reduce(mean_loss)
        times = loaded - started, forward_time, time.perf_counter() - started
        FORMATS[args.progress](Step(step, args.steps, mean_loss.item(), LEARNING_RATE, grad_norm, *times))
        if args.save_every and step % args.save_every == 0:
            save_checkpoint(model, step, state.checkpoint_dir)


def main(args: argparse.Namespace) -> None:
    rank = int(os.environ["RANK"])
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(levelname)s [rank {rank}] %(message)s")
    torch.manual_seed(rank)
    state = hooks.State(rank, map(make_tokens, itertools.repeat(8)))
    hooks.before_step(state, 0)
    join_group(timedelta(seconds=args.init_timeout), args.reuse_store)
    train(args, state)
    if rank == 0:
        print("Training finished.")
    dist.destroy_process_group()


def run_spawned(local_rank: int, args: argparse.Namespace) -> None:
    os.environ["RANK"] = str(int(os.environ["NODE_RANK"]) * args.spawn + local_rank)
    main(args)


if __name__ == "__main__":
    arguments = parse_args()
    if arguments.spawn:
        mp.spawn(run_spawned, args=(arguments,), nprocs=arguments.spawn)
    elif arguments.record_errors:
        record(main)(arguments)
    else:
        main(arguments)
