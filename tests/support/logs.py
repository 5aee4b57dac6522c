"""Synthetic log lines in the wording of PyTorch and NCCL."""

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
PEER_LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:1374"
BANNER = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default"


def traceback(message, prefix="", *, entry="<module>", place="/workspace/train.py"):
    lines = ["Traceback (most recent call last):", f'  File "{place}", line 53, in {entry}', "    main()", message]
    return [prefix + line for line in lines]


def crash(rank, message):
    return traceback(message, f"[rank{rank}]: ")


def steps(first, last, loss="2.5"):
    return [f"step {step}/900 loss={loss} step_time=1.0s" for step in range(first, last + 1)]


def watchdog(rank, sequence=77, operation="ALLREDUCE", size=1024):
    return (
        f"[rank{rank}]:[E302 10:00:00.100000000 ProcessGroupNCCL.cpp:629] [Rank {rank}] Watchdog caught collective "
        f"operation timeout: WorkNCCL(SeqNum={sequence}, OpType={operation}, NumelIn={size}, NumelOut={size}, "
        "Timeout(ms)=600000) ran for 600031 milliseconds before timing out."
    )


def launcher_failed(code, local_rank, pid=100):
    return (
        f"E0302 10:00:09.000000 7 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: {code}) "
        f"local_rank: {local_rank} (pid: {pid + local_rank}) of binary: /usr/bin/python"
    )


def torchrun_end(codes, *, first, offset=0, host="node-a"):
    """torchrun's last words. `codes` are the exit codes by local rank, and `first` is the one it noticed."""

    def entry(local):
        return [
            "  time      : 2026-03-02_10:00:09",
            f"  host      : {host}",
            f"  rank      : {offset + local} (local_rank: {local})",
            f"  exitcode  : {codes[local]} (pid: {100 + local})",
        ]

    others = [local for local in range(len(codes)) if local != first]
    return [
        *(
            f"W0302 10:00:08.000000 7 api.py:897] Sending process {100 + local} closing signal SIGTERM"
            for local in others
        ),
        launcher_failed(codes[first], first),
        *traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", place="/usr/bin/torchrun"),
        "Failures:",
        *(line for local in others for line in entry(local)),
        "Root Cause (first observed failure):",
        *entry(first),
        "=" * 60,
    ]
