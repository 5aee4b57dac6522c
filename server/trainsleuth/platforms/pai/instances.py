"""The sizes of the instance types that jobs name in place of their resources."""

from collections.abc import Iterable

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.pai.dlc_wire import EcsSpecItem, JobItem
from trainsleuth.platforms.pai.jobs import requested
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
