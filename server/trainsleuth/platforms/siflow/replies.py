"""The fields that are kept of SiFlow's replies. `cmd`, `taskEnv`, `oss` and `dashboardUrl` hold secrets and are not."""

import re
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, field_validator, model_validator

from trainsleuth.platforms.wire import LenientWire
from trainsleuth.redaction import REDACTED

Count = Annotated[int, Field(ge=0, lt=10**9)]
RowT = TypeVar("RowT", bound=LenientWire)

# A shorter value would be found inside ordinary words.
_SHORTEST_SECRET = 8


class Envelope(LenientWire):
    # False is a refusal, even with HTTP 200.
    status: bool | None = None
    msg: str = ""

    @field_validator("msg")
    @classmethod
    def _without_signature(cls, text: str) -> str:
        """A signature is valid for every route, and a refusal can echo it."""
        return re.sub(r"[0-9a-f]{64}", REDACTED, text)


class Instance(LenientWire):
    name: str = ""
    countPerPod: Count | None = None
    countTotal: Count | None = None


class Ahead(LenientWire):
    high: Count = 0
    medium: Count = 0
    low: Count = 0


class QueueInfo(LenientWire):
    rankInPool: Count | None = None
    aheadInPool: Ahead | None = None
    aheadInUser: Ahead | None = None


class FaultTolerance(LenientWire):
    enabled: bool = False
    maxRetryCount: Count | None = None
    # A factory, because a plain default is copied for each of thousands of rows.
    records: list[str] = Field(default_factory=list)

    @field_validator("records", mode="before")
    @classmethod
    def _as_text(cls, records: Any) -> Any:
        """The SDK declares strings. A record of another form still counts as a retry."""
        if not isinstance(records, list):
            return records
        return [_words(each) if isinstance(each, dict) else str(each) for each in records]


def _words(record: dict[str, Any]) -> str:
    texts = (record.get(name) for name in ("reason", "statusMsg", "message", "msg"))
    return ": ".join(text for text in texts if isinstance(text, str) and text)


_NO_TOLERANCE = FaultTolerance.model_construct()


class DebugMode(LenientWire):
    enabled: bool = False
    holding: bool = False
    ttl: Count | None = None


class RowEnhancements(LenientWire):
    faultTolerance: FaultTolerance | None = None


class Enhancements(RowEnhancements):
    debugMode: DebugMode | None = None


class TaskRow(LenientWire):
    uuid: str = ""
    name: str = ""
    # The SDK's `root_task_name`, spelt as its other fields are. Without it, retries are tasks like any other.
    rootTaskName: str = ""
    type: str = ""
    workers: Count | None = None
    owner: str = ""
    status: str = ""
    statusMsg: str = ""
    resourcePool: str = ""
    priority: str = ""
    guarantee: bool | None = None
    createTime: str = ""
    updateTime: str = ""
    startTime: str = ""
    endTime: str = ""
    instances: list[Instance] = Field(default_factory=list)
    selectedInstances: list[Instance] = Field(default_factory=list)
    enhancements: RowEnhancements | None = None

    @property
    def tolerance(self) -> FaultTolerance:
        return (self.enhancements and self.enhancements.faultTolerance) or _NO_TOLERANCE

    @model_validator(mode="before")
    @classmethod
    def _without_own_secrets(cls, row: Any) -> Any:
        """A status message can quote the task's keys, which have no shape that redaction would know."""
        if not isinstance(row, dict) or not isinstance(message := row.get("statusMsg"), str) or not message:
            return row
        for secret in _secrets_of(row):
            message = message.replace(secret, REDACTED)
        return row | {"statusMsg": message}


def _secrets_of(row: dict[str, Any]) -> list[str]:
    oss, variables = row.get("oss"), row.get("taskEnv")
    values = [oss.get("accessKey"), oss.get("secretKey")] if isinstance(oss, dict) else []
    if isinstance(variables, list):
        values += [each.get("envValue") for each in variables if isinstance(each, dict) and each.get("hide")]
    return [value for value in values if isinstance(value, str) and len(value) >= _SHORTEST_SECRET]


class Volume(LenientWire):
    volumeId: str = ""
    volumeName: str = ""
    mountDir: str = ""


class Dataset(LenientWire):
    name: str = ""
    mountPath: str = ""


class Task(TaskRow):
    imageUrl: str = ""
    image: str = ""
    timezone: str = ""
    enhancements: Enhancements | None = None
    queueInfo: QueueInfo | None = None
    volumes: list[Volume] = []
    datasets: list[Dataset] = []
    models: list[Dataset] = []


class PodRow(LenientWire):
    name: str = ""
    status: str = ""
    statusMsg: str = ""
    node: str = ""
    exitCode: int | None = None
    deleted: bool = False
    createTime: str = ""
    updateTime: str = ""


class QuotaRow(LenientWire):
    id: str = ""
    cluster: str = ""
    resourcePoolName: str = ""
    resourcePoolType: str = ""
    resourcePoolQosType: str = ""
    instanceName: str = ""
    quota: Count | None = None
    used: Count | None = None
    avail: int | None = None


class UserQuotaRow(LenientWire):
    userName: str = ""
    instanceQuotaId: str = ""
    total: Count | None = None
    used: Count | None = None


class UserUsage(LenientWire):
    user: str = ""
    usages: dict[str, Count] = {}


class PoolUsageRow(LenientWire):
    resourcePoolName: str = ""
    userInstanceUsage: list[UserUsage] = []


class PolicyRow(LenientWire):
    id: str = ""
    scope: str = ""
    user: str = ""
    nodeName: str = ""
    type: str = ""
    workloadTypes: list[str] = []
    reason: str = ""
    enabled: bool | None = None
    expireAt: str = ""


class TaskReply(Envelope):
    data: Task | None = None


class Page(Envelope, Generic[RowT]):
    rows: list[RowT] | None = None
    total: Count | None = None


class Rows(Envelope, Generic[RowT]):
    """None is a shape that is not known."""

    data: list[RowT] | None = None

    @model_validator(mode="before")
    @classmethod
    def _lifted(cls, reply: Any) -> Any:
        """The rows lie in `data` or one level down, and a server written in Go sends an empty list as null."""
        if not isinstance(reply, dict) or "data" not in reply:
            return reply
        rows = reply["data"].get("rows", "") if isinstance(reply["data"], dict) else reply["data"]
        return reply | {"data": [] if rows is None else rows}
