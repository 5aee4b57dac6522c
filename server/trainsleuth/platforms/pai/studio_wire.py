"""The fields kept of PaiStudio's replies, under the API's own names.

The diagnosis call is in no SDK and its types are not published, so its parts are accepted in several shapes.
"""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from trainsleuth.platforms.pai.dlc_wire import Page, Sparse
from trainsleuth.platforms.wire import LenientWire


def _node_names(nodes: Any) -> Any:
    if not isinstance(nodes, list):
        return nodes
    return [name for node in nodes if (name := node.get("NodeName") if isinstance(node, dict) else node)]


def _grouped(groups: Any) -> Any:
    return [{"Reason": key, "Nodes": nodes} for key, nodes in groups.items()] if isinstance(groups, dict) else groups


def _reason(info: Any) -> Any:
    first = info[0] if isinstance(info, list) and info else info
    return first.get("Reason") if isinstance(first, dict) else first


class Amount(LenientWire):
    CPU: str = ""
    GPU: str = ""
    Memory: str = ""


class QuotaAmounts(LenientWire):
    AllocatableQuota: Amount | None = None
    ActualMinQuota: Amount | None = None
    AllocatedQuota: Amount | None = None
    RequestedQuota: Amount | None = None
    UsedQuota: Amount | None = None


class QuotaItem(LenientWire):
    QuotaId: str = ""
    QuotaName: str = ""
    QueueStrategy: str = ""
    QuotaDetails: QuotaAmounts = Field(default_factory=QuotaAmounts)


class ListedQuota(LenientWire):
    QuotaId: str = ""
    QuotaName: str = ""


class QuotaPage(Page):
    Quotas: Annotated[list[ListedQuota], Sparse] = []


class Workload(LenientWire):
    WorkloadId: str = ""
    WorkloadName: str = ""
    WorkloadType: str = ""
    WorkloadStatus: str = ""
    # Its place in the queue, such as Enqueued.
    Status: str = ""
    QuotaId: str = ""
    WorkspaceId: str = ""
    UserId: str = ""
    UserName: str = ""
    UseOversoldResource: bool = False
    GmtCreatedTime: str = ""
    GmtDequeuedTime: str = ""
    Position: int | None = None
    Resource: Amount | None = None
    Code: str = ""
    Reason: str = ""


class WorkloadPage(Page):
    Workloads: Annotated[list[Workload], Sparse] = []


class UserResources(LenientWire):
    Used: Amount | None = None


class Usage(LenientWire):
    UserId: str = ""
    Username: str = ""
    WorkloadCount: int | None = None
    Resources: UserResources = Field(default_factory=UserResources)


class UsagePage(Page):
    QuotaUserUsage: Annotated[list[Usage], Sparse] = []
    QuotaUserUsages: Annotated[list[Usage], Sparse] = []


class NodeItem(Amount):
    NodeName: str = ""
    NodeStatus: str = ""
    RequestCPU: str = ""
    RequestGPU: str = ""
    RequestMemory: str = ""


class NodePage(Page):
    Nodes: Annotated[list[NodeItem], Sparse] = []


class Check(LenientWire):
    Status: str = ""
    ExceedResources: Annotated[list[str], Sparse] = []
    Used: Amount | None = None
    Limit: Amount | None = None
    WorkloadIds: Annotated[list[str], Sparse] = []


class Checks(LenientWire):
    SelfQuotaLimit: Check | None = None
    AncestorQuotaLimit: Check | None = None
    UserLimit: Check | None = None
    QueueStrategyLimit: Check | None = None


class Unschedulable(LenientWire):
    Reason: str = ""
    Nodes: Annotated[list[str], BeforeValidator(_node_names)] = []


class Fit(LenientWire):
    AvailableForWorkload: bool | None = None
    AvailableForWorkloadStatus: str = ""
    UnschedulableInfo: Annotated[str, BeforeValidator(_reason)] = ""


class Candidate(LenientWire):
    NodeName: str = ""
    WorkloadSchedulingStatusOnNode: Fit = Field(default_factory=Fit)


class HyperCandidate(Candidate):
    SubNodeCount: int | None = None
    AvailableNodeCount: int | None = None
    MinAvailable: int | None = None


class Scheduling(LenientWire):
    Status: str = ""
    TaskNum: int | None = None
    SchedulableNum: int | None = None
    AvailableNodeNames: Annotated[list[str], Sparse] = []
    UnschedulableNodes: Annotated[list[Unschedulable], Sparse, BeforeValidator(_grouped)] = []
    TotalNodes: Annotated[list[Candidate], Sparse] = []
    TotalHyperNodes: Annotated[list[HyperCandidate], Sparse] = []


class Findings(LenientWire):
    QueueStrategy: str = ""
    ResourceDiagnosis: Checks = Field(default_factory=Checks)
    SchedulingDiagnosis: Scheduling = Field(default_factory=Scheduling)


class DiagnosisReply(LenientWire):
    Diagnosis: Findings = Field(default_factory=Findings)

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, reply: Any) -> Any:
        return reply["body"] if isinstance(reply, dict) and isinstance(reply.get("body"), dict) else reply
