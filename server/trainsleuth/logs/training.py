"""Keeps the progress of one attempt in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass

from trainsleuth.logs.digest import Divergence, Position, Sample, Series
from trainsleuth.logs.lines import Line
from trainsleuth.logs.progress import progress_rank
from trainsleuth.logs.quoting import quote

_KEPT_SAMPLES = 10
_KEPT_SERIES = 4096
# Mixed precision overflows now and then, and skips that step.
_BAD_GRADIENT_STEPS = 5


@dataclass(slots=True)
class _BadRun:
    start: Divergence
    # A bar that does not show the loss says nothing about a NaN logged beside it.
    in_bar: bool
    steps: int = 0
    loss_diverged: bool = False


class TrainingRecord:
    def __init__(self) -> None:
        self._series: dict[tuple[int | None, bool, int | None], Series] = {}
        self._bad_runs: dict[int | None, _BadRun] = {}

    @property
    def series(self) -> list[Series]:
        return list(self._series.values())

    @property
    def divergences(self) -> list[Divergence]:
        return [run.start for run in self._bad_runs.values() if run.loss_diverged or run.steps >= _BAD_GRADIENT_STEPS]

    def goes_back(self, line: Line, sample: Sample) -> bool:
        series = self._series.get(_key(line, sample))
        previous = series.recent[-1].step if series else None
        return previous is not None and sample.step is not None and sample.step < previous

    def add(self, line: Line, sample: Sample, position: Callable[[], Position]) -> None:
        key = _key(line, sample)
        if key not in self._series and len(self._series) >= _KEPT_SERIES:
            return
        series = self._series.get(key) or self._series.setdefault(key, Series(key[0], quote(line)))
        series.quote = quote(line)
        if series.recent and sample.step is not None and sample.step == series.recent[-1].step:
            # A bar is drawn again and again within one step.
            series.recent[-1] = sample
        else:
            series.count += 1
            series.recent = [*series.recent[1 - _KEPT_SAMPLES :], sample]
            if len(series.early) < _KEPT_SAMPLES:
                series.early.append(sample)
        self._track_divergence(key[0], line, sample, position)

    def _track_divergence(self, rank: int | None, line: Line, sample: Sample, position: Callable[[], Position]) -> None:
        if sample.diverged or sample.gradients_diverged:
            if rank not in self._bad_runs:
                self._bad_runs[rank] = _BadRun(
                    Divergence(rank, sample.step, quote(line, "nan"), position()), sample.is_bar
                )
            run = self._bad_runs[rank]
            # Megatron leaves the loss out when it is not a number.
            run.steps += 1 if sample.loss is not None else 2
            run.loss_diverged = sample.diverged
        elif sample.loss is not None or (sample.is_bar and rank in self._bad_runs and self._bad_runs[rank].in_bar):
            self._bad_runs.pop(rank, None)


def _key(line: Line, sample: Sample) -> tuple[int | None, bool, int | None]:
    """An unlabelled evaluation bar differs from the training bar only in its total."""
    return progress_rank(line), sample.is_bar, sample.total
