"""What a stack shows its process to be doing, and which of its frames are the program's own."""

import re
import sys
from collections.abc import Sequence

from trainsleuth.logs.chains import LIBRARY
from trainsleuth.logs.frames import Frame, outline
from trainsleuth.model.stacks import Doing

# A process that does one of these waits for others.
WAITING: tuple[Doing, ...] = ("collective", "send_recv", "joining", "device")

# py-spy leaves out the folder that would show a path to be a library's.
_PACKAGES = re.compile(
    r"(?:torch|triton|deepspeed|transformers|accelerate|datasets|lightning|pytorch_lightning|numpy|ray|horovod"
    r"|safetensors|filelock|fsspec|urllib3|requests|botocore|huggingface_hub|wandb|tqdm|PIL)/"
)
# Searched in an outline of the stack, in this order. `\Z` ties a pattern to the innermost frame.
_PATTERNS: dict[Doing, str] = {
    "send_recv": r"distributed_c10d\.py:(?:i?send|i?recv|batch_isend)|p2p(?:_communication)?\.py:"
    r"|:_?i?(?:send|recv)_(?:forward|backward)\w*\n|pipelining/schedules\.py:_wait_batch_p2p",
    "joining": r"distributed_c10d\.py:(?:init_process_group|new_group|_store_based_barrier)",
    "collective": r"distributed_c10d\.py:|_functional_collectives\.py:|deepspeed/comm/|horovod/.*mpi_ops\.py:"
    r"|nn/parallel/distributed\.py:(?:_distributed_broadcast_coalesced|_pre_forward)\n\Z"
    r"|:_?(?:all_?reduce|all_?gather|reduce_scatter|all_to_all|barrier)\w*\n\Z",
    "data": r"dataloader\.py:",
    "device": r"autograd/\w+\.py:(?:_engine_run_backward|backward|grad)\n\Z|:synchronize\n\Z"
    r"|(?:grad_scaler|_tensor_str)\.py:.*\n\Z|distributed/fsdp/.*\n\Z",
    "checkpoint": r"torch/serialization\.py:|distributed/checkpoint/|safetensors/",
    "compiling": r"_dynamo/convert_frame\.py:_compile|_inductor/(?:compile_fx|async_compile)|triton/compiler/"
    r"|cpp_extension\.py:|file_baton\.py:",
    "io": r"filelock/|(?:^|/|\n)(?:socket|ssl|subprocess|shutil|pathlib|genericpath|logging/__init__)\.py:.*\n\Z",
}
_NATIVE_WAIT = re.compile(r"c10d::|gloo::|nccl|libcuda|cu(?:da)?(?:\w+Synchronize|Memcpy)")
_PIPELINE = re.compile(r":forward_backward_pipelining|distributed/pipelining/|deepspeed/runtime/pipe/")


def doing(frames: Sequence[Frame]) -> Doing:
    python = [frame for frame in frames if not frame.is_native]
    text = outline(python)
    found: Doing = next((name for name, pattern in _PATTERNS.items() if re.search(pattern, text)), "other")
    # With `--native`, a line such as `loss.item()` shows what it waits for.
    native = outline(frames[: frames.index(python[0])] if python else frames)
    return "device" if found not in (*WAITING, "data") and _NATIVE_WAIT.search(native) else found


def is_in_a_pipeline(frames: Sequence[Frame]) -> bool:
    return _PIPELINE.search(outline(frames)) is not None


def is_of_python(frame: Frame) -> bool:
    if "/lib/python" in frame.path:
        return "-packages/" not in frame.path
    return frame.path.partition("/")[0].removesuffix(".py") in sys.stdlib_module_names or "<frozen" in frame.path


def own_frame(frames: Sequence[Frame]) -> int:
    """The index of the innermost frame of the program's own, or else of the innermost of all."""
    own = (index for index, frame in enumerate(frames) if not (frame.is_native or _is_of_a_library(frame)))
    return next(own, 0)


def _is_of_a_library(frame: Frame) -> bool:
    return bool(LIBRARY.search(frame.path) or _PACKAGES.match(frame.path)) or is_of_python(frame)
