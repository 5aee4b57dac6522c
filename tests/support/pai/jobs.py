"""Synthetic jobs in PAI-DLC's wire format. A pod is named by the end of its id, such as "worker-0"."""

import json
import re
import uuid
import zlib
from collections import defaultdict
from datetime import UTC, datetime, timedelta

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
JOB_ID = "dlc1a2b3c4d5e6f7"
USER_ID = "200000000000000001"

_WAITING = ("Creating", "Queuing", "Bidding")
_PREPARING = ("EnvPreparing", "SanityChecking")
_ENDS = {
    "Succeeded": ("GmtSuccessedTime", "JobSucceeded", "Succeeded"),
    "Failed": ("GmtFailedTime", "JobFailed", "Failed"),
    "Stopped": ("GmtStoppedTime", "JobStoppedByUser", "Failed"),
}
_SANITY_PHASES = ("CheckInit", "DeviceCheck", "SingleNodeCommCheck", "TwoNodeCommCheck", "AllNodeCommCheck")
_LINE_TIME = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?)")


def stamp(time):
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if time else ""


class FakeJob:
    """`wire` is the reply to GetJob, and can be edited freely. Streams hold (time, text), by PodUid for pods."""

    def __init__(self, wire):
        self.wire = wire
        # The fields that only its item in ListJobs has, such as ResourceQuotaName or UseOversoldResource.
        self.listed = {"Username": "alice"}
        # By container. Every pod serves the same lines.
        self.sidecars = {}
        self.events = []
        self.pod_events = defaultdict(list)
        self.logs = defaultdict(list)
        self.sanity = []
        self.metrics = defaultdict(dict)

    @property
    def id(self):
        return self.wire["JobId"]

    @property
    def last_line_at(self):
        """When any pod last printed, which is the time to set a clock by."""
        return max(time for lines in self.logs.values() for time, _ in lines)

    def pod(self, name):
        """The pod's entry in `wire`."""
        return next(pod for pod in self.wire["Pods"] if pod["PodId"] == f"{self.id}-{name}")

    def log(self, pod, lines, end, every=1.0):
        """Adds lines, `every` seconds apart, the last of them at `end`."""
        first = end - timedelta(seconds=every * (len(lines) - 1))
        timed = [(first + timedelta(seconds=every * index), line) for index, line in enumerate(lines)]
        self.logs[self.pod(pod)["PodUid"]] += timed

    def event(self, time, message, pod=None):
        (self.pod_events[self.pod(pod)["PodUid"]] if pod else self.events).append((time, message))

    def owned_by(self, name, user_id=None):
        self.listed["Username"] = name
        self.wire["UserId"] = user_id or (USER_ID if name == "alice" else f"2{zlib.crc32(name.encode()):017}")
        return self

    def on_idle_resources(self):
        self.wire["Settings"]["OversoldType"] = "ForceQuotaOverSold"
        self.listed["UseOversoldResource"] = True
        return self

    def preempted(self, time=None, back_at=None):
        """Without a time, this is what ended it. With one it queued again, and ran on from `back_at` if given."""
        reason = {"ReasonCode": "JobEvicted", "ReasonMessage": "Pod was preempted by a workload with higher priority"}
        if time is None:
            self.wire.update(reason)
            return self
        history = self.wire["StatusHistory"]
        history.append({"Status": "Queuing", "StartTime": stamp(time), **reason})
        history += [{"Status": "Running", "StartTime": stamp(back_at)}] if back_at else []
        history.sort(key=lambda step: step["StartTime"])
        return self

    def exited(self, codes):
        """Fails pods with exit codes, as {"worker-0": 137}, which the API tells as JSON inside ReasonMessage."""
        content = []
        for name, code in codes.items():
            role, index = name.rsplit("-", 1)
            self.pod(name)["Status"] = "Failed"
            time = datetime.fromisoformat(self.wire["GmtFinishTime"]).timestamp()
            content.append({"time": f"{time:.0f}", "pods": {role.title(): [int(index)]}, "reason": str(code)})
        overview = f"PyTorchJob {self.id} failed because {len(codes)} replica(s) failed."
        self.wire["ReasonMessage"] = json.dumps({"overview": overview, "content": content})

    def restarted(self, time, pod, reason, message="", budget=10):
        """Adds a restart that `pod` set off. The pod gets a new uid, so its lines so far stay with the old one."""
        records = self.wire.setdefault("RestartRecord", [])
        current = self.pod(pod)
        error = {"ErrorMsg": message, "Pod": current["PodId"], "Node": current["NodeName"], "TriggerRestart": True}
        number = len(records) + 1
        records.append(
            {"JobRestartCount": number, "OccurTime": stamp(time), "Reason": reason, "DetailErrorInfoList": [error]}
        )
        history = current.pop("HistoryPods", [])
        history.append({**current, "Status": "Failed", "GmtFinishTime": stamp(time)})
        uid = _uid(f"{current['PodId']}/{number}")
        current.update(PodUid=uid, GmtCreateTime=stamp(time), GmtStartTime=stamp(time), HistoryPods=history)
        self.wire["RestartTimes"] = f"{number}/{budget}"
        self.wire["Settings"]["EnableErrorMonitoringInAIMaster"] = True

    def sanity_round(self, time, failed=None, message=""):
        """Turns the check on and adds a round, which stops at the phase named by `failed`."""
        self.wire["Settings"]["EnableSanityCheck"] = True
        phases = _SANITY_PHASES[: _SANITY_PHASES.index(failed) + 1] if failed else _SANITY_PHASES
        local = time + timedelta(hours=8)
        self.sanity.append(
            [
                {
                    "CheckNumber": len(self.sanity) + 1,
                    "Phase": phase,
                    "Status": "Failed" if phase == failed else "Succeeded",
                    "Message": message if phase == failed else "",
                    "StartedAt": f"{local + timedelta(seconds=10 * index):%Y-%m-%dT%H:%M:%S.%f}+08:00",
                    "FinishedAt": f"{local + timedelta(seconds=10 * index + 9):%Y-%m-%dT%H:%M:%S.%f}+08:00",
                }
                for index, phase in enumerate(phases)
            ]
        )

    def utilisation(self, pod, end, gpu, memory=None, cpu=None, hours=1):
        """Adds steady samples, in percent, to one pod or, with None, to all."""
        times = [end - timedelta(minutes=5 * back) for back in reversed(range(round(12 * hours)))]
        for metric, value in (("GpuCoreUsage", gpu), ("GpuMemoryUsage", memory), ("CpuCoreUsage", cpu)):
            for each in [] if value is None else [self.pod(pod)] if pod else self.wire["Pods"]:
                self.metrics[metric].setdefault(each["PodId"], []).extend((time, value) for time in times)
        return self


def make_job(
    status="Running",
    *,
    job_id=JOB_ID,
    pods=2,
    gpus=8,
    quota=None,
    instance_type=None,
    created=NOW - timedelta(hours=2),
    queued=timedelta(minutes=1),
    preparing=timedelta(minutes=2),
    finished=None,
    reached=None,
    **fields,
):
    """A PyTorch job of one master and `pods - 1` workers, with the history, pods and events that its status implies.

    An ended job ran for an hour unless `finished` says otherwise. With `reached="Queuing"` or `"EnvPreparing"` it
    ended in that state. `instance_type` replaces the explicit resources. `fields` go into the reply as they are,
    such as `ReasonCode="JobEvicted"`.
    """
    end = _ENDS.get(status.removesuffix("Reserving"))
    reached = reached or ("Running" if end else status)
    scheduled = None if reached in _WAITING else created + queued
    running = None if reached in _WAITING + _PREPARING else scheduled + preparing
    finished = (finished or (running or scheduled or created) + timedelta(hours=1)) if end else None
    steps = [("Creating", created), ("Queuing", created), ("EnvPreparing", scheduled), ("Running", running)]
    steps = [step for step in steps if step[1]]
    if status not in dict(steps):
        steps.append((status, finished or steps[-1][1]))
    size = {"EcsSpec": instance_type} if instance_type else {"ResourceConfig": _resource_config(gpus)}
    wire = {
        "JobId": job_id,
        "DisplayName": "llm-pretrain",
        "JobType": "PyTorchJob",
        "UserId": USER_ID,
        "WorkspaceId": "12345",
        "Priority": 1,
        "Status": status,
        "ReasonCode": end[1] if end else {"Queuing": "JobEnqueued", "EnvPreparing": "JobPreparing"}.get(status, ""),
        "ReasonMessage": "",
        "StatusHistory": [{"Status": name, "StartTime": stamp(time)} for name, time in steps],
        "GmtCreateTime": stamp(created),
        "GmtSubmittedTime": stamp(created),
        "GmtRunningTime": stamp(running),
        "GmtFinishTime": stamp(finished),
        **({end[0]: stamp(finished)} if end else {}),
        "ResourceId": quota or "",
        "JobSpecs": [{"Type": "Worker", "PodCount": pods, "Image": "registry.example.com/llm/train:2.4", **size}],
        "Pods": [],
        "RestartTimes": "0/10",
        "Settings": {"EnableSanityCheck": False},
    }
    job = FakeJob(wire)
    job.event(created, f"PyTorchJob {job_id} is created")
    for rank in range(pods if scheduled else 0):
        _add_pod(job, rank, end[2] if end else "Running" if running else "Pending", scheduled, running, finished)
    wire.update(fields)
    return job


def _resource_config(gpus):
    return {"CPU": str(12 * gpus or 4), "GPU": str(gpus), "GPUType": "A100", "Memory": f"{100 * gpus or 16}Gi"}


def _uid(seed):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, seed))


def _add_pod(job, rank, status, scheduled, running, finished):
    name = f"worker-{rank - 1}" if rank else "master-0"
    pod = {
        "PodId": f"{job.id}-{name}",
        "PodUid": _uid(f"{job.id}-{name}"),
        "Type": name.partition("-")[0],
        "Status": status,
        "SubStatus": "Normal",
        "NodeName": f"gpu-node-{rank:02}",
        "GmtCreateTime": stamp(scheduled),
        "GmtStartTime": stamp(running),
        "GmtFinishTime": stamp(finished),
    }
    # Master last, because the API promises no order.
    job.wire["Pods"].insert(0, pod)
    job.event(scheduled, f"Created pod: {pod['PodId']}")
    job.event(scheduled, f"Successfully assigned t12345/{pod['PodId']} to {pod['NodeName']}", name)
    job.event(scheduled, "pod sub status changed from Initializing to ImagePulling", name)
    if running:
        job.event(running, "pod sub status changed from ImagePulling to WaitingForRun", name)
        job.event(running, "Created container pytorch", name)


def job_from_logs(folder, status="Failed", **options):
    """A job with a pod for each `*-master-0.log` or `*-worker-N.log` in `folder`, and times that fit the lines.

    Lines are served as they are. Each is placed at the time it shows, read as UTC, or else with the line before it.
    `options` are `make_job`'s.
    """
    texts = {
        "-".join(path.stem.split("-")[-2:]): path.read_bytes().decode(errors="replace").removesuffix("\n").split("\n")
        for path in sorted(folder.glob("*.log"))
    }
    times = {name: [_line_time(line) for line in lines] for name, lines in texts.items()}
    shown = [time for each in times.values() for time in each if time] or [NOW - timedelta(minutes=10)]
    lead = options.get("queued", timedelta(minutes=1)) + options.get("preparing", timedelta(minutes=2))
    defaults = {"created": min(shown) - lead - timedelta(seconds=5), "finished": max(shown) + timedelta(seconds=5)}
    job = make_job(status, **{"pods": len(texts), **defaults, **options})
    for name, lines in texts.items():
        latest = min(shown)
        for time, line in zip(times[name], lines, strict=True):
            latest = max(latest, time or latest)
            job.log(name, [line], latest)
    return job


def _line_time(line):
    found = _LINE_TIME.search(line[:60])
    return datetime.fromisoformat(found[1]).replace(tzinfo=UTC) if found else None
