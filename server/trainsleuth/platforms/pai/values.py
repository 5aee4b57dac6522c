"""Ids and quantities as PAI writes them. What cannot be read is None."""

import re
from functools import lru_cache

from trainsleuth.model.job import Resources
from trainsleuth.platforms.quantities import quantity

JOB_ID = r"dlc[a-z0-9-]{3,60}"
WORKSPACE_ID = r"[A-Za-z0-9_-]{1,64}"

_GIB = 2**30


def is_id(text: str | None) -> bool:
    """Some display names have this form too."""
    return re.fullmatch(JOB_ID, text or "") is not None


def resources(gpu: str, cpu: str, memory: str) -> Resources:
    size = _quantity(memory)
    # A small figure without a unit is GiB already: no pod or quota has under a mebibyte.
    in_gib = size if size is None or (size < 2**20 and memory.strip()[-1].isdigit()) else size / _GIB
    return Resources(gpu=_quantity(gpu), cpu=_quantity(cpu), memory_gib=in_gib)


@lru_cache(maxsize=1024)
def _quantity(text: str) -> float | None:
    """People type these, so "64 GB" and "512K" occur beside Kubernetes' own forms."""
    return quantity(re.sub(r"K$", "k", text.replace(" ", "").removesuffix("B")))
