"""The fields kept of PAI-DLC's replies, under the API's own names.

Environments, commands, registry logins, extra containers, credentials, data sources and tags hold secrets, and are
absent on purpose.
"""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from trainsleuth.platforms.wire import LenientWire, Wire


def _present(items: Any) -> Any:
    return [item for item in items if item is not None] if isinstance(items, list) else items or []


def _flattened(items: Any) -> Any:
    if not isinstance(items, list):
        return items or []
    return [item for group in items for item in (group if isinstance(group, list) else [group]) if item]


# An unset list can be null or "", and a null item must not cost the others.
Sparse = BeforeValidator(_present)


class ResourceRequest(LenientWire):
    CPU: str = ""
    GPU: str = ""
    GPUType: str = ""
    Memory: str = ""


class Spec(LenientWire):
    Type: str = ""
    PodCount: Annotated[int, Field(ge=0, lt=10**7)] = 0
    Image: str = ""
    EcsSpec: str = ""
    ResourceConfig: ResourceRequest = Field(default_factory=ResourceRequest)
    UseSpotInstance: bool = False
    OversoldType: str = ""


class PodIncarnation(LenientWire):
    PodId: str = ""
    PodUid: str = ""
    Type: str = ""
    Status: str = ""
    SubStatus: str = ""
    NodeName: str = ""
    GmtCreateTime: str = ""
    GmtStartTime: str = ""
    GmtFinishTime: str = ""


class PodItem(PodIncarnation):
    HistoryPods: Annotated[list[PodIncarnation], Sparse] = []


class Transition(LenientWire):
    Status: str = ""
    StartTime: str = ""
    ReasonCode: str = ""
    ReasonMessage: str = ""


class RestartError(LenientWire):
    ErrorCode: str = ""
    ErrorMsg: str = ""
    DetailErrorMsg: str = ""
    Node: str = ""
    Pod: str = ""
    TriggerRestart: bool = False


class RestartItem(LenientWire):
    JobRestartCount: int | None = None
    OccurTime: str = ""
    Reason: str = ""
    RestartFailReason: str = ""
    DetailErrorInfoList: Annotated[list[RestartError], Sparse] = []


class JobSettings(LenientWire):
    EnableErrorMonitoringInAIMaster: bool = False
    EnableSanityCheck: bool = False
    ErrorMonitoringArgs: str = ""
    OversoldType: str = ""


class JobItem(LenientWire):
    JobId: str = ""
    DisplayName: str = ""
    JobType: str = ""
    UserId: str = ""
    Username: str = ""
    WorkspaceId: str = ""
    Priority: int | None = None
    Status: str = ""
    SubStatus: str = ""
    ReasonCode: str = ""
    ReasonMessage: str = ""
    StatusHistory: Annotated[list[Transition], Sparse] = []
    GmtCreateTime: str = ""
    GmtSubmittedTime: str = ""
    GmtRunningTime: str = ""
    GmtSuccessedTime: str = ""
    GmtFailedTime: str = ""
    GmtStoppedTime: str = ""
    GmtFinishTime: str = ""
    ResourceId: str = ""
    ResourceName: str = ""
    ResourceQuotaName: str = ""
    RequestGPU: str = ""
    NodeNames: Annotated[list[str], Sparse] = []
    UseOversoldResource: bool | None = None
    EnablePreemptibleJob: bool = False
    JobSpecs: Annotated[list[Spec], Sparse] = []
    Pods: Annotated[list[PodItem], Sparse] = []
    RestartTimes: str = ""
    RestartRecord: Annotated[list[RestartItem], Sparse] = []
    Settings: JobSettings = Field(default_factory=JobSettings)


class Page(LenientWire):
    TotalCount: int | None = None


class JobPage(Page):
    Jobs: Annotated[list[JobItem], Sparse] = []


class Containers(LenientWire):
    MainContainer: str = ""
    SidecarContainers: Annotated[list[str], Sparse] = []


# These three are strict: a garbled list must not pass for silence, or for a clean check.
class LogLines(Wire):
    Logs: Annotated[list[str], Sparse] = []
    ContainerInfo: Annotated[Containers | None, BeforeValidator(lambda info: info or None)] = None

    @classmethod
    def parse_json(cls, text: str) -> Any:
        """An empty log can come without `Logs`, but then with the request's id. Other JSON is not the API's."""
        body = json.loads(text)
        return body if isinstance(body, dict) and body.keys() & {"Logs", "RequestId"} else None


class EventLines(Wire):
    Events: Annotated[list[str], Sparse] = []


class SanityItem(LenientWire):
    CheckNumber: int | None = None
    Phase: str = ""
    Status: str = ""
    Message: str = ""
    StartedAt: str = ""
    FinishedAt: str = ""


class SanityResults(Wire):
    SanityCheckResults: Annotated[list[SanityItem], BeforeValidator(_flattened)] = []


class Sample(LenientWire):
    # Milliseconds since the epoch.
    Time: Annotated[float, Field(ge=0, lt=10**14)] = 0
    Value: Annotated[float, Field(lt=10**9)] | None = None


class Series(LenientWire):
    PodId: str = ""
    Metrics: Annotated[list[Sample], Sparse] = []


class JobMetrics(LenientWire):
    PodMetrics: Annotated[list[Series], Sparse] = []


class EcsSpecItem(LenientWire):
    InstanceType: str = ""
    Gpu: float | None = None
    GpuType: str = ""
    Cpu: float | None = None
    Memory: float | None = None


class EcsSpecPage(Page):
    EcsSpecs: Annotated[list[EcsSpecItem], Sparse] = []


class FailedReplicas(LenientWire):
    time: float | None = None
    pods: dict[str, list[int]] = {}
    reason: str = ""


class ReasonDocument(LenientWire):
    """The JSON that `ReasonMessage` sometimes holds."""

    overview: str = ""
    content: Annotated[list[FailedReplicas], Sparse] = []
