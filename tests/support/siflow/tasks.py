"""Synthetic records, in the shapes that the vendor's SDK declares."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
POOL = "pretrain"
GPU = "sci.g21-3"
PREEMPTED = "task was preempted by another task"
# In every record, and of no shape that redaction knows.
PLANTED = ("oss-access-plainword", "oss-private-plainword", "env-value-plainword", "cmd-value-plainword")
_DETAIL_ONLY = ("namePrefix", "type", "workers", "cmd", "datasets", "models", "oss", "dashboardUrl")


def task_id(number):
    return f"5f10c0de-0000-4000-8000-{number:012x}"


TASK_ID = task_id(1)


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


def stamp(time):
    return time and f"{time:%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class FakeTask:
    record: dict
    pods: list = field(default_factory=list)

    @property
    def id(self):
        return self.record["uuid"]

    @property
    def row(self):
        return {name: value for name, value in self.record.items() if name not in _DETAIL_ONLY}

    def pod(self, ending):
        return next(pod for pod in self.pods if pod["name"].endswith(ending))

    def tolerate(self, retries=3, records=()):
        self.record["enhancements"]["faultTolerance"] = {
            "enabled": True,
            "maxRetryCount": retries,
            "records": list(records),
        }
        return self


def make_task(status="Running", number=1, *, name="llm-sft", pods=2, gpus=8, created=None, **fields):
    """`started` and `ended` are times, and every other field is the record's own."""
    created = created or ago(120)
    has_pods = status not in ("Queueing", "Error")
    ran = has_pods and "Pending" not in status
    started = fields.pop("started", created + timedelta(minutes=10) if ran else None)
    has_ended = status in ("Succeeded", "Failed", "Error", "Stopped")
    ended = fields.pop("ended", (started or created) + timedelta(minutes=60 if started else 1) if has_ended else None)
    record = {
        "uuid": task_id(number),
        "name": name,
        "namePrefix": name,
        "type": "pytorchjob",
        "workers": pods - 1,
        "owner": "ana",
        "cluster": "hercules",
        "status": status,
        "statusMsg": "",
        "resourcePool": POOL,
        "priority": "medium",
        "guarantee": True,
        "imageUrl": "registry.example.com/team/train:2.4",
        "createTime": stamp(created),
        "updateTime": stamp(ended or started or created),
        "startTime": stamp(started),
        "endTime": stamp(ended),
        "instances": [{"name": GPU, "countPerPod": gpus}],
        "selectedInstances": [{"name": GPU, "countTotal": pods * gpus}],
        "volumes": [{"volumeId": 7, "volumeName": "team-data", "mountDir": "/volume/data"}],
        "enhancements": {"faultTolerance": {"enabled": False}, "debugMode": {"enabled": False}},
        "oss": {"bucket": "runs", "accessKey": PLANTED[0], "secretKey": PLANTED[1]},
        "taskEnv": [{"envKey": "TEAM_LOGIN", "envValue": PLANTED[2], "hide": True}],
        "cmd": f"torchrun train.py --login {PLANTED[3]}",
        **fields,
    }
    state = {"Stopped": "Terminated", "Stopping": "Terminating", "DebugHolding": "Running"}.get(status, status)
    roles = ["master-0", *(f"worker-{index}" for index in range(pods - 1))] if has_pods else []
    rows = [
        {
            "name": f"{name}-{role}",
            "status": state.removeprefix("Partial"),
            "node": f"gpu-node-{index:02}",
            "exitCode": 1 if status == "Failed" else 0,
            "containers": ["pytorch"],
            "createTime": stamp((started or created + timedelta(minutes=10)) - timedelta(minutes=2)),
            "updateTime": record["updateTime"],
        }
        for index, role in enumerate(roles)
    ]
    return FakeTask(record, rows)


def make_quota(quota=64, used=0, **fields):
    return {
        "id": 11,
        "region": "cn-shanghai",
        "cluster": "hercules",
        "resourcePoolName": POOL,
        "resourcePoolType": "shared",
        "resourcePoolQosType": "reserved",
        "instanceName": GPU,
        "quota": quota,
        "used": used,
        "avail": quota - used,
        **fields,
    }


def make_policy(number, node, **fields):
    return {
        "id": number,
        "scope": "user",
        "user": "ana",
        "nodeName": node,
        "type": "NodeNotIn",
        "workloadTypes": ["task"],
        "enabled": True,
        "expireAt": int((NOW + timedelta(days=2)).timestamp()),
        **fields,
    }
