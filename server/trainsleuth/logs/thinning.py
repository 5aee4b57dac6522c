"""Spends less on each pod of a very large job. Only the record of routine steps is reduced, never an error.

Every rank can print every step, and those lines are most of the time and nearly all of the memory that a log takes.
The job's progress and trend come from its first and last pods, which are not thinned.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from trainsleuth.catalog.matcher import Matcher
from trainsleuth.logs.digest import Attempt, Collective, Digest, Sample, Series
from trainsleuth.logs.findings import STEPS_TO_SURVIVE
from trainsleuth.logs.lines import HEAD_CHARS, LineParser, zeroed
from trainsleuth.logs.progress import parse_progress

# Ranks can be a step apart.
_LAST_STEPS = 2


def without_older_steps(lines: Sequence[str], ranks: int, matcher: Matcher, *, has_failed: bool = False) -> list[str]:
    """Of each run of routine step lines, the first and the last few steps' worth. The rest are left blank."""
    thinned: list[str] = []
    for is_step, group in groupby(lines, lambda line: _is_routine_step(zeroed(line[:HEAD_CHARS]), matcher)):
        run = list(group)
        # The steps that open a failed job's tail outlive no error, and only show how far each rank got.
        kept = ranks * (_LAST_STEPS if has_failed and not thinned else STEPS_TO_SURVIVE + 1)
        if is_step and len(run) > kept:
            run[1:-kept] = [""] * (len(run) - kept - 1)
        thinned += run
    return thinned


@lru_cache(maxsize=1024)
def _is_routine_step(zeroed_line: bytes, matcher: Matcher) -> bool:
    text = zeroed_line.decode()
    # Megatron's count of NaN iterations is in its digits, but only one rank prints it.
    if len(text) >= HEAD_CHARS or "\n" in text or "nan" in text.lower():
        return False
    parsed = list(LineParser().parse(1, text))
    sample = parse_progress(parsed[0]) if len(parsed) == 1 else None
    return bool(sample and not (sample.diverged or sample.gradients_diverged or matcher.match(parsed[0].message)))


def thin(digest: Digest) -> None:
    for attempt in digest.attempts:
        has_ended = attempt is not digest.latest or bool(attempt.exits or attempt.collectives)
        attempt.series = _last_steps(attempt.series) if has_ended else [*map(_last_timings, attempt.series)]
        _share_accounts(attempt)


def _last_steps(every_rank: list[Series]) -> list[Series]:
    """After a failure it matters only how far each rank got, so ranks that got equally far share one record."""
    firsts: dict[tuple[int | None, int | None], Series] = {}
    for series in every_rank:
        last = series.recent[-1]
        first = firsts.setdefault((last.step, last.total), series)
        if first is series:
            series.early = [_bare(series.early[0])]
            series.recent = [*map(_bare, series.recent[-STEPS_TO_SURVIVE:])]
        series.quote, series.early, series.recent = first.quote, first.early, first.recent
    return every_rank


def _bare(sample: Sample) -> Sample:
    return sample._replace(timings=(), rate=None, rate_unit=None, step_seconds=None)


def _last_timings(series: Series) -> Series:
    """Enough to tell a straggler."""
    series.recent = series.recent[-STEPS_TO_SURVIVE:]
    series.early = series.recent
    return series


def _share_accounts(attempt: Attempt) -> None:
    """Only a rank that differs, and the first of those that agree, are ever quoted."""
    firsts: dict[tuple[object, ...], Collective] = {}
    for rank, account in sorted(attempt.collectives.items()):
        attempt.collectives[rank] = firsts.setdefault(account[1:], account)
