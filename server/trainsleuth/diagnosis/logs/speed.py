"""Reads speed from the progress lines: the trend of the whole job, and the rank that holds it back."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from trainsleuth.diagnosis.conclusion import Conclusion, cite
from trainsleuth.diagnosis.logs.clues import pod_of, rank_ranges
from trainsleuth.logs.digest import Digest, Sample, Series
from trainsleuth.logs.lines import parse_stamp
from trainsleuth.model.base import Phrase
from trainsleuth.model.verdict import Culprit, Evidence

_MIN_SAMPLES = 3
# A straggler takes this much longer than its peers, and this share of a step. Below the floor it is jitter.
_SLOWER_FACTOR = 1.5
_STEP_SHARE = 0.25
_FLOOR_SECONDS = 0.05
# Time in these is spent waiting for the slowest rank, which therefore has the least of it.
_WAITING = re.compile(r"comm|wait|sync|reduce|gather|barrier|backward|bwd")
_CUMULATIVE = re.compile(r"total|elapsed|eta|remain|stamp|runtime|wall")


@dataclass(frozen=True)
class Trend:
    # Seconds a step, or the log's own measure of throughput when `unit` is set.
    current: float
    baseline: float | None
    unit: str | None
    evidence: Evidence

    @property
    def drop(self) -> float | None:
        """The share of its early speed that the job has lost; negative if it gained."""
        if not self.baseline or not self.current:
            return None
        return 1 - (self.current / self.baseline if self.unit else self.baseline / self.current)

    @property
    def is_jitter(self) -> bool:
        return self.unit is None and abs(self.current - (self.baseline or 0)) < _FLOOR_SECONDS

    @property
    def is_marked(self) -> bool:
        return not self.is_jitter and (self.drop or 0) >= 0.5


def leading_series(digests: Sequence[Digest], attempt: int = -1) -> tuple[Digest, Series] | None:
    """The series that best shows the job's progress."""
    candidates = [(digest, series) for digest in digests for series in digest.attempts[attempt].series]

    def merit(pair: tuple[Digest, Series]) -> tuple[bool, bool, int, int]:
        last = pair[1].recent[-1]
        return last.step is not None, last.loss is not None, last.total or 0, pair[1].count

    return max(candidates, key=merit, default=None)


def trend(digests: Sequence[Digest]) -> Trend | None:
    leading = leading_series(digests)
    if leading is None:
        return None
    digest, series = leading
    unit = series.recent[-1].rate_unit
    # The first step includes the warm-up. Where the two windows would overlap, each gives way.
    window = max(1, min(len(series.recent), (series.count - 1) // 2))
    early, recent = _speeds(series.early[: window + 1], unit)[-window:], _speeds(series.recent, unit)[-window:]
    if not recent:
        return None
    baseline = median(early) if len(early) >= _MIN_SAMPLES else None
    return Trend(median(recent), baseline, unit, cite(digest.source.name, series.quote))


def _speeds(samples: list[Sample], unit: str | None) -> list[float]:
    if unit:
        return [sample.rate for sample in samples if sample.rate is not None]
    stated = [sample.step_seconds for sample in samples if sample.step_seconds is not None]
    return stated or [seconds for pair in pairwise(samples) if (seconds := _seconds_a_step(*pair))]


def _seconds_a_step(earlier: Sample, later: Sample) -> float | None:
    start, end = parse_stamp(earlier.stamp), parse_stamp(later.stamp)
    if not start or not end or start.tzinfo != end.tzinfo or earlier.step is None or later.step is None:
        return None
    return (end - start).total_seconds() / (later.step - earlier.step) if later.step > earlier.step else None


def straggler(digests: Sequence[Digest]) -> Conclusion | None:
    """Step times are equal on all ranks, since all wait for the slowest; one part of the step tells it apart."""
    ranks = {
        series.rank: (digest, series)
        for digest in digests
        for series in digest.latest.series
        if series.rank is not None and len(series.recent) >= _MIN_SAMPLES and series.recent[-1].timings
    }
    if len(ranks) < 2:
        return None
    step = median([seconds for _, series in ranks.values() for seconds in _speeds(series.recent, None)] or [0])
    timings = _median_timings({rank: series for rank, (_, series) in ranks.items()})
    for name in sorted(timings, key=lambda name: bool(_WAITING.search(name))):
        slow = _outliers(timings[name], step, waiting=bool(_WAITING.search(name)))
        pods = {pod_of(ranks[rank][0]) for rank in slow}
        if len(slow) == 1 or (len(pods) == 1 and len({pod_of(digest) for digest, _ in ranks.values()}) > 1):
            peer = min(timings[name].keys() - slow)
            others = median(value for rank, value in timings[name].items() if rank not in slow)
            key = "note.straggler_never_waits" if _WAITING.search(name) else "note.straggler"
            note = Phrase(key, ranks=rank_ranges(slow), timing=name, own=timings[name][slow[0]], others=others)
            evidence = [cite(ranks[rank][0].source.name, ranks[rank][1].quote) for rank in (slow[0], peer)]
            culprit = Culprit(rank=slow[0] if len(slow) == 1 else None, pod=pods.pop())
            return Conclusion("runtime.straggler", "inferred", evidence, culprit, [note])
    return None


def _median_timings(ranks: dict[int, Series]) -> dict[str, dict[int, float]]:
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for rank, series in ranks.items():
        for sample in series.recent:
            for name, seconds in sample.timings:
                values[name][rank].append(seconds)
    return {
        name: {rank: median(seconds) for rank, seconds in by_rank.items()}
        for name, by_rank in values.items()
        if len(by_rank) >= 2 and not _CUMULATIVE.search(name)
    }


def _outliers(seconds: dict[int, float], step: float, *, waiting: bool) -> list[int]:
    """The ranks, at most half of all, that stand clear of the typical one."""
    ordered = sorted(seconds.values(), reverse=waiting)
    typical = ordered[(len(ordered) - 1) // 2]
    margin = max(_FLOOR_SECONDS, step * _STEP_SHARE)

    def stands_out(value: float) -> bool:
        low, high = (value, typical) if waiting else (typical, value)
        return high - low >= margin and high >= low * _SLOWER_FACTOR

    return sorted(rank for rank, value in seconds.items() if stands_out(value))
