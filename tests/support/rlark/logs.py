"""Synthetic logs, made of the messages that RLark's Ray wrappers, Ray and RLinf print."""

import json

HEAD_ADDRESS = "pick-place-actor-ray-head:6379"
STOPPING = ["Stopping Ray cluster..."]


def preparing(rank=0):
    return [f"RLINF_NODE_RANK: {rank}", "Executing prepare script...", "Collecting gymnasium==0.29.1"]


def counting(pods, joined, *, waited=10, rank=0):
    """The head, while it waits for the others."""
    lines = [
        *preparing(rank),
        f"Waiting for {pods} nodes to join the Ray cluster...",
        "[2026-09-01 09:40:11,002 W 88 88] gcs_rpc_client.h:153: Failed to connect to GCS at address 10.0.0.10:6379 "
        "within 5 seconds.",
        "Ray runtime started.",
    ]
    for second in range(0, waited, 10):
        lines += [f"Found {joined} total nodes, {joined} of which are alive.", f"Current node count: {joined}"]
        lines += [f"Time remaining: {900 - second}s"] if joined < pods else []
    return lines


def head(pods=3, joined=None, *, rank=0):
    """The head up to its run script. With fewer `joined`, after its check has failed."""
    if joined is None:
        lines = [*counting(pods, pods, rank=rank), "Ray cluster check passed."]
    else:
        lines = counting(pods, joined, waited=900, rank=rank)
        lines += [f"Error: Cluster did not become ready within 15 minutes (required {pods} nodes)."]
        lines += ["Ray cluster check failed.", "Warning: Ray cluster check failed, proceeding anyway."]
    status = ["=" * 42, "Recent failures:", " (no failures)", "=" * 42]
    return [*lines, "Ray cluster is ready. Printing cluster information:", *status, "Executing run script..."]


def config(nodes=3, log_path="/mnt/results/pick-place"):
    final = {
        "cluster": {"num_nodes": nodes, "component_placement": {"actor": "0-7", "env,rollout": "8-23"}},
        "runner": {"max_steps": -1, "logger": {"log_path": log_path, "experiment_name": "ppo"}, "save_interval": 40},
        "algorithm": {"loss_type": "actor_critic"},
        "env": {"train": {"total_num_envs": 128, "video_cfg": {"log_path": "/tmp/video"}}},
    }
    return json.dumps(final, indent=2).splitlines()


def script(nodes=3, log_path="/mnt/results/pick-place"):
    running = f"RLinf is running on a cluster with {nodes} nodes and {8 * nodes} accelerators. The nodes' details are: "
    return [*config(nodes, log_path), f"[INFO 09:41:02 RLinf] {running}"]


def waiting(nodes, joined, seconds=30):
    message = f"Waiting for {nodes} nodes to be ready, currently {joined} nodes available."
    return [f"[WARNING 09:{41 + n // 60 % 19}:{n % 60:02} RLinf] {message}" for n in range(seconds)]


def steps(first, last, total=1000, seconds=60):
    lines = []
    for step in range(first, last + 1):
        hours, minutes = divmod(step * seconds // 60, 60)
        elapsed = (f"{hours:02}:" if hours else "") + f"{minutes:02}:{step * seconds % 60:02}"
        rows = (
            f"│ Global Step: {step:4d}/{total} │ Progress: {'░' * 40} │ {100 * step / total:5.1f}%",
            f"│ Elapsed: {elapsed} │ ETA: 10:00:00 │ Step Time: {seconds:.3f}s",
            "│actor/grad_norm=1.204                  │actor/policy_loss=-0.0021              │actor/total_loss=0.031",
        )
        lines += ["", f"╭{'─' * 118}╮", *(f"{row:<118} │" for row in rows), f"╰{'─' * 118}╯"]
    return lines


def worker_error(ip, error):
    """How the head's log ends when one of RLinf's workers raises."""
    where = f"ray::EnvWorker.interact() (pid=4120, ip={ip}, actor_id=7c1e, repr=<EnvWorker object at 0x7f10>)"
    return [
        f"Exception occurred while running EnvWorker's function interact: exception is {where}",
        '  File "/workspace/RLinf/rlinf/workers/env/env_worker.py", line 412, in interact',
        "    obs = self.env.step(actions)",
        error,
        "Exiting main process due to a failure upon worker execution.",
        *STOPPING,
    ]


def traceback(error):
    return [
        "Traceback (most recent call last):",
        '  File "/workspace/train.py", line 31, in <module>',
        "    main()",
        error,
    ]


def seeking(rank=1, tries=20):
    lines = [*preparing(rank), f"Connecting to Ray head at {HEAD_ADDRESS}..."]
    return lines + [f"Waiting for head to be reachable at {HEAD_ADDRESS}... (attempt {n + 1})" for n in range(tries)]


def worker(rank=1):
    return [*seeking(rank, 2), "Head is reachable at 10.0.0.10:6379", "Ray runtime started.", "--block"]


def worker_without_head(rank=1):
    failure = f"ConnectionError: Failed to connect to GCS at address {HEAD_ADDRESS}"
    return [*seeking(rank, 120), *traceback(failure), "Ray worker process exited with code 1", "Stopping Ray worker..."]
