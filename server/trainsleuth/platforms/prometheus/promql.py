"""Puts outside text into PromQL as data."""

import json
import re
from collections.abc import Iterable


def equals(label: str, value: str) -> str:
    # A JSON string is a PromQL string too, as long as it has no surrogate escapes.
    return f"{label}={json.dumps(value, ensure_ascii=False)}"


def one_of(label: str, values: Iterable[str]) -> str:
    """Prometheus anchors the pattern at both ends."""
    pattern = "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in sorted(set(values)))
    return f"{label}=~{json.dumps(pattern, ensure_ascii=False)}"
