"""Synthetic dumps in the forms of py-spy, faulthandler and NCCL's Flight Recorder. Frames are innermost first."""

import json
import pickle

PACKAGES = "/opt/venv/lib/python3.11/site-packages/"
MAIN = [("main", "train.py", 90), ("<module>", "train.py", 99)]
HELPER = [("wait", "threading.py", 327), ("run", "tqdm/_monitor.py", 60), ("_bootstrap", "threading.py", 1002)]


def c10d(function, line=40):
    inner = [(function, "torch/distributed/distributed_c10d.py", sum(map(ord, function)))]
    return [*inner, ("wrapper", "torch/distributed/c10d_logger.py", 81), ("step", "train.py", line), *MAIN]


def own(function, line):
    return [(function, "train.py", line), *MAIN]


ALL_REDUCE = c10d("all_reduce")
BACKWARD = [("_engine_run_backward", "torch/autograd/graph.py", 825), ("step", "train.py", 35), *MAIN]
LOADING = [
    ("get", "queue.py", 180),
    ("__next__", "torch/utils/data/dataloader.py", 701),
    ("step", "train.py", 30),
    *MAIN,
]
LAUNCHER = [("run", "torch/distributed/run.py", 910), ("<module>", "torchrun", 8)]
LOADER_WORKER = [
    ("_worker_loop", "torch/utils/data/_utils/worker.py", 317),
    ("_launch", "multiprocessing/popen_fork.py", 71),
    *MAIN,
]


def full_path(path):
    if "/" in path and not path.startswith("multiprocessing"):
        return PACKAGES + path
    return f"/workspace/{path}" if path == "train.py" else f"/usr/lib/python3.11/{path}"


def py_spy(frames, pid=100, state="idle", threads=(HELPER,)):
    lines = [f"Process {pid}: /usr/bin/python -u train.py", "Python v3.11.7 (/usr/bin/python3.11)", ""]
    for number, stack in enumerate([frames, *threads]):
        name = (
            f'(idle): "{"Thread" if stack is HELPER else "Dummy"}-{number}"' if number else f'({state}): "MainThread"'
        )
        lines.append(f"Thread {pid + 1000 * number} {name}")
        lines += [f"    {function} ({path}{f':{line}' if line else ''})" for function, path, line in stack]
    return "\n".join(lines) + "\n"


def py_spy_json(frames, pid=100):
    def thread(name, stack):
        listed = [{"name": function, "filename": full_path(path), "line": line} for function, path, line in stack]
        return {"pid": pid, "thread_name": name, "active": False, "owns_gil": False, "frames": listed}

    return json.dumps([thread("Thread-1", HELPER), thread("MainThread", frames)], indent=2)


def faulthandler(frames, address=1, header="Timeout (0:10:00)!"):
    lines = [header] if header else []
    for number, stack in enumerate([HELPER, frames]):
        lines.append(f"Thread 0x{0x7F0000000000 + address * 4096 + number:016x} (most recent call first):")
        lines += [f'  File "{full_path(path)}", line {line} in {function}' for function, path, line in stack[:100]]
        lines += ["  ..."] if len(stack) > 100 else [] if number else [""]
    return "\n".join(lines) + "\n"


def call(sequence, operation="all_reduce", *, done=True, group="0", size=1024, retired=None):
    return {
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "collective_seq_id": sequence,
        "profiling_name": f"nccl:{operation}",
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "state": "completed" if done else "scheduled",
        "retired": done if retired is None else retired,
        "frames": [{"name": name, "filename": full_path(path), "line": line} for name, path, line in ALL_REDUCE],
    }


def calls(done, *unfinished, group="0"):
    """So many completed collectives, and then one that is open for each operation named."""
    return [
        *(call(sequence, group=group) for sequence in range(1, done + 1)),
        *(call(done + at, operation, done=False, group=group) for at, operation in enumerate(unfinished, 1)),
    ]


def flight(entries, groups=None, protocol=2):
    """`groups` gives each group's ranks by its name."""
    config = {name: {"name": name, "ranks": str(list(ranks))} for name, ranks in (groups or {"0": range(4)}).items()}
    return pickle.dumps({"version": "2.4", "pg_config": config, "entries": entries}, protocol)
