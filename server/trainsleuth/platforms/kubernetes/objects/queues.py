"""Quotas, and the queues of Kueue and Volcano."""

from pydantic import AliasChoices, Field

from trainsleuth.platforms.kubernetes.objects.common import Object, Quantities, Status
from trainsleuth.platforms.kubernetes.objects.jobs import Replicas
from trainsleuth.platforms.kubernetes.objects.pods import Term
from trainsleuth.platforms.wire import LenientWire


class QuotaSpec(LenientWire):
    scopes: list[str] = []
    scopeSelector: Term | None = None


class QuotaStatus(LenientWire):
    hard: Quantities = {}
    used: Quantities = {}


class ResourceQuota(Object):
    spec: QuotaSpec = Field(default_factory=QuotaSpec)
    status: QuotaStatus = Field(default_factory=QuotaStatus)


class FlavorAmount(LenientWire):
    name: str = ""
    nominalQuota: str = ""
    total: str = ""


class Flavor(LenientWire):
    name: str = ""
    resources: list[FlavorAmount] = []


class ResourceGroup(LenientWire):
    flavors: list[Flavor] = []


class QueueSpec(LenientWire):
    clusterQueue: str = ""
    cohort: str = Field("", validation_alias=AliasChoices("cohort", "cohortName"))
    queueingStrategy: str = ""
    resourceGroups: list[ResourceGroup] = []
    capability: Quantities = {}


class QueueStatus(Status):
    flavorsReservation: list[Flavor] = []
    flavorsUsage: list[Flavor] = []
    state: str = ""
    allocated: Quantities = {}


class Queue(Object):
    """Kueue's LocalQueue or ClusterQueue, or Volcano's Queue."""

    spec: QueueSpec = Field(default_factory=QueueSpec)
    status: QueueStatus = Field(default_factory=QueueStatus)


class EntrySpec(LenientWire):
    queue: str = Field("", validation_alias=AliasChoices("queue", "queueName"))
    priority: int = 0
    active: bool = True
    podSets: list[Replicas] = []
    minResources: Quantities = {}


class AdmissionCheck(LenientWire):
    name: str = ""
    state: str = ""
    message: str = ""


class EntryStatus(Status):
    admissionChecks: list[AdmissionCheck] = []


class QueueEntry(Object):
    """Kueue's Workload, or Volcano's PodGroup."""

    spec: EntrySpec = Field(default_factory=EntrySpec)
    status: EntryStatus = Field(default_factory=EntryStatus)
