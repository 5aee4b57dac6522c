"""Amounts of resources, as Kubernetes and the platforms built on it write them."""

import re
from collections.abc import Iterable, Mapping

from trainsleuth.model.job import ResourceName, Resources

Amounts = dict[str, float]

_GIB = 2**30
_MULTIPLES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18} | {
    unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), start=1)
}
_QUANTITY = re.compile(r"\+?((?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)([A-Za-z]{0,2})", re.ASCII)


def quantity(text: str) -> float | None:
    found = _QUANTITY.fullmatch(text)
    return float(found[1]) * _MULTIPLES[found[2]] if found and found[2] in _MULTIPLES else None


def amounts(quantities: Mapping[str, str]) -> Amounts:
    return {name: amount for name, text in quantities.items() if (amount := quantity(text)) is not None}


def total(parts: Iterable[Amounts]) -> Amounts:
    summed: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            summed[name] = summed.get(name, 0) + amount
    return summed


def model_name(name: str) -> ResourceName | None:
    """Shares of a GPU, such as `aliyun.com/gpu-mem` and MIG slices, are not counted as GPUs."""
    return "cpu" if name == "cpu" else "memory_gib" if name == "memory" else "gpu" if name.endswith("/gpu") else None


def resources(given: Amounts, absent: float | None = 0) -> Resources:
    """`absent` stands for a resource that is not named: nothing in a request, and no figure in a limit."""
    known = total({key: amount} for name, amount in given.items() if (key := model_name(name)))
    return Resources(
        gpu=known.get("gpu", absent),
        cpu=round(known["cpu"], 3) if "cpu" in known else absent,
        memory_gib=round(known["memory_gib"] / _GIB, 3) if "memory_gib" in known else absent,
    )
