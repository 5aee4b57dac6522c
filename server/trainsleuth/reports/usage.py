"""Two sizes of a usage result: one that fits the guard's limit, and one with every row."""

from typing import Any

from trainsleuth.model.base import Language, Model
from trainsleuth.model.usage_result import UsageResult
from trainsleuth.redaction import redact_data
from trainsleuth.reports.guard import guard
from trainsleuth.reports.wording import Wording

# The rows kept of the lists of tasks, and of the lists of totals.
_SIZES = ((20, 100), (10, 100), (10, 40), (8, 20), (5, 10), (3, 8), (1, 4))


def fitted(result: UsageResult, language: Language) -> UsageResult:
    """Drops the least rows and counts them. The guard's own cuts would take trend points too, and count nothing."""
    for tasks, totals in _SIZES:
        candidate = _cut(result, tasks, totals)
        if not guard(candidate, language).data["shortened"]:
            break
    return candidate


def whole(result: Model, language: Language) -> dict[str, Any]:
    """Redacted JSON with every row, for a file or a pipe."""
    data: dict[str, Any] = redact_data(result.model_dump(mode="json", context={"say": Wording(language).say}))
    return data


def _cut(result: UsageResult, tasks: int, totals: int) -> UsageResult:
    omitted: dict[str, int] = {}

    def cut(part: Any, prefix: str, **sizes: int) -> Any:
        rows = {name: getattr(part, name) for name in sizes}
        omitted.update(
            {prefix + name: len(rows[name]) - size for name, size in sizes.items() if len(rows[name]) > size}
        )
        return part.model_copy(update={name: rows[name][:size] for name, size in sizes.items()})

    listed, active = tasks, len(result.tasks) - result.ended
    if result.waiting:
        # Its holders are the answer.
        listed = 0
    elif active and len(result.tasks) > tasks:
        # A few of the many that have ended would tell nothing.
        listed = min(tasks, active)
    brief: UsageResult = cut(result, "", tasks=listed, by_user=totals, by_pool=totals)
    brief.low_utilisation = cut(result.low_utilisation, "low_utilisation.", tasks=min(tasks, 10))
    brief.idle_details = cut(result.idle_details, "idle_details.", users=min(tasks, 10))
    brief.waiting = result.waiting and cut(result.waiting, "waiting.", tasks=tasks, by_user=totals)
    brief.omitted, brief.idle_views = omitted, []
    return brief
