"""The sizes of jobs, which can name an instance type in place of their resources."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, Role
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.dlc_wire import EcsSpecItem, JobItem
from trainsleuth.platforms.pai.jobs import requested, translate_role
from trainsleuth.platforms.pai.paging import PAGE_SIZE


async def read_instances(gate: Gate, items: Iterable[JobItem]) -> dict[str, EcsSpecItem]:
    """When the call fails, the sizes stay unknown."""
    types = sorted({spec.EcsSpec for item in items for spec in item.JobSpecs if spec.EcsSpec and not requested(spec)})
    if not types:
        return {}
    try:
        page = await gate.get(
            routes.ECS_SPECS, InstanceTypes=",".join(types[:PAGE_SIZE]), PageNumber=1, PageSize=PAGE_SIZE
        )
    except TrainsleuthError:
        return {}
    return {spec.InstanceType: spec for spec in page.EcsSpecs if spec.InstanceType}


class Size(NamedTuple):
    roles: list[Role]
    pods: int | None
    gpus: float | None
    cpus: float | None
    # Those of the role with the most GPUs.
    instance_type: str | None
    gpu_type: str | None


class Sizes:
    """Thousands of jobs come in a few sizes, and each is worked out once."""

    def __init__(self, instances: Mapping[str, EcsSpecItem]) -> None:
        self._instances = instances
        self._known: dict[object, Size] = {}

    def of(self, item: JobItem) -> Size:
        specs = item.JobSpecs
        key = tuple((spec.Type, spec.PodCount, spec.EcsSpec, *vars(spec.ResourceConfig).values()) for spec in specs)
        if key not in self._known:
            roles = [translate_role(spec, self._instances.get(spec.EcsSpec)) for spec in specs if spec.PodCount]
            job = Job(platform="pai", id=item.JobId, roles=roles)
            main = max(roles, key=lambda role: role.pods * (role.per_pod.gpu or 0), default=Role(name="", pods=0))
            pods = sum(role.pods for role in roles) or None
            self._known[key] = Size(
                roles, pods, job.demand("gpu"), job.demand("cpu"), main.instance_type, main.gpu_type
            )
        return self._known[key]
