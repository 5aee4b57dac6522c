"""The ways a training loop reports a step."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache

import torch.distributed as dist
from tqdm import tqdm

log = logging.getLogger("train")


@dataclass(frozen=True)
class Step:
    number: int
    total: int
    loss: float
    lr: float
    grad_norm: float
    data_time: float
    forward_time: float
    step_time: float


def plain(step: Step) -> None:
    if dist.get_rank() == 0:
        log.info(
            f"step {step.number}/{step.total} loss={step.loss:.4f} lr={step.lr:.1e} step_time={step.step_time:.3f}s"
        )


def per_rank(step: Step) -> None:
    log.info(
        f"step {step.number}/{step.total} loss={step.loss:.4f} data_time={step.data_time:.3f}s "
        f"forward_time={step.forward_time:.3f}s step_time={step.step_time:.3f}s"
    )


def megatron(step: Step) -> None:
    world = dist.get_world_size()
    if dist.get_rank() == world - 1:
        print(
            f" [{datetime.now():%Y-%m-%d %H:%M:%S}] iteration {step.number:8d}/{step.total:8d} |"
            f" consumed samples: {step.number * 8 * world:12d} |"
            f" elapsed time per iteration (ms): {step.step_time * 1000:.1f} | learning rate: {step.lr:.6E} |"
            f" global batch size: {8 * world:5d} | lm loss: {step.loss:.6E} | loss scale: 1.0 |"
            f" grad norm: {step.grad_norm:.3f} | number of skipped iterations:   0 | number of nan iterations:   0 |"
        )


@cache
def open_bar(total: int) -> tqdm:
    return tqdm(total=total, desc="Epoch 0")


def bar(step: Step) -> None:
    if dist.get_rank() == 0:
        meter = open_bar(step.total)
        meter.set_postfix(loss=step.loss, lr=step.lr, refresh=False)
        meter.update()
        if step.number == step.total:
            meter.close()


FORMATS: dict[str, Callable[[Step], None]] = {"plain": plain, "per-rank": per_rank, "megatron": megatron, "tqdm": bar}
