"""RLinf's text for ranks and placements, such as `0-3,5` and `0-1:0-3`."""

from collections.abc import Iterable, Sequence
from itertools import groupby

MOST_RANKS = 100_000


class RankError(Exception):
    """`rule` names the finding."""

    def __init__(self, rule: str, **values: object) -> None:
        self.rule, self.values = rule, values


def parse_ranks(text: str, available: Sequence[int] | None = None) -> list[int]:
    """As RLinf does, it compares only with the two ends of `available`, which ascends."""
    if text.lower() == "all" and available is not None:
        return list(available)
    ranks: set[int] = set()
    work = 0
    for part in filter(str.strip, text.split(",")):
        ends = part.split("-")
        try:
            first, last = int(ends[0]), int(ends[-1])
        except ValueError:
            raise RankError("rank_syntax", text=text) from None
        if len(ends) > 2 or last < first:
            raise RankError("rank_syntax", text=text)
        if available is not None and not (available and available[0] <= first and last <= available[-1]):
            raise RankError("rank_range", text=text, available=spans(available))
        if (work := work + last - first + 1) > MOST_RANKS:
            raise RankError("rank_syntax", text=text)
        ranks.update(range(first, last + 1))
    return sorted(ranks)


def parse_placement(text: str, resources: int) -> dict[int, list[int]]:
    """The resource ranks of each process."""
    held: dict[int, list[int]] = {}
    last_resource = -1
    for part in filter(None, map(str.strip, text.split(","))):
        left, has_processes, right = (each.strip() for each in part.partition(":"))
        ranks = parse_ranks(left, range(resources))
        following = next(reversed(held), -1) + 1
        processes = parse_ranks(right) if has_processes else list(range(following, following + len(ranks)))
        if not ranks or not processes or len(held) + len(processes) > MOST_RANKS:
            raise RankError("rank_syntax", text=text)
        if ranks[0] <= last_resource or (held and processes[0] != following):
            raise RankError("rank_order", text=text)
        if len(ranks) % len(processes) and len(processes) % len(ranks):
            raise RankError("rank_division", text=part, resources=len(ranks), processes=len(processes))
        share = max(1, len(ranks) // len(processes))
        for index, process in enumerate(processes):
            start = index * len(ranks) // len(processes)
            held[process] = ranks[start : start + share]
        last_resource = ranks[-1]
    if not held:
        raise RankError("rank_syntax", text=text)
    return held


def spans(ranks: Iterable[int]) -> str:
    runs = ([rank for _, rank in run] for _, run in groupby(enumerate(sorted(set(ranks))), lambda at: at[1] - at[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
