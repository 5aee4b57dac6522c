"""Reads step, loss and speed from a progress line: Megatron, Hugging Face, DeepSpeed, Lightning, tqdm or key=value."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from trainsleuth.catalog.literals import LineSearch
from trainsleuth.logs.digest import Sample
from trainsleuth.logs.lines import HEAD_CHARS, Line, zeroed

# So that the first NaN is found even in the part of a large log that is only sampled.
ANCHORS = tuple(
    f"loss{separator}{value}" for separator in ("=", ": ", ":", " ", " = ", "': ", '": ') for value in ("nan", "inf")
)

_NUMBER = r"[-+]?\d{1,15}(?:\.\d+)?(?:e[-+]?\d{1,3})?"
_IS = r"""["']?\s{0,3}[=: ]\s{0,20}["']?(?:tensor\()?"""
_IS_OR_NOT = f"(?:{_IS})?"
_WORTH_A_LOOK = LineSearch(("loss", "step", "iter", "it/s", "s/it", "batch", "epoch", "num_updates"))
_STEP = re.compile(
    rf"(?<![a-z_-])(?:(?:global|train)[_/ ])?(?:step|iter(?:ation)?|batch|num_updates)"
    rf"(?:\(train\))?(?: at)?{_IS_OR_NOT}\[?\s{{0,9}}"
    r"(?P<step>\d{1,12})(?:\s{0,3}/\s{0,9}(?P<total>\d{1,12}))?(?![\d.]*[a-z]|\.\d)"
)
_EPOCH_STEP = re.compile(r"epoch[^\[]{0,10}\[\d+(?:/\d+)?\]\s?\[\s*(?P<step>\d{1,12})/(?P<total>\d{1,12})\]")
_BAR = re.compile(
    r"(?P<step>\d{1,12})/(?P<total>\d{1,12}) \[[\d:]+<[\d:?]+, *(?:(?P<speed>[\d.]+)|\?) ?(?P<unit>[\w/]+)"
)
_LOSS = re.compile(
    rf"(?<![a-z_/-])(?<!eval )(?<!val )(?<!best )"
    rf"(?:(?:train|total|avg)[_/])?loss{_IS}(?P<value>{_NUMBER}|-?nan|-?inf)\b"
)
# Where a line has no plain loss, the first of any other name stands in for it, unless it is measured on held-out data.
_NAMED_LOSS = re.compile(
    rf"(?<![a-z_/-])(?<!eval )(?<!val )(?<!best )(?!val|eval|test|best|min|dev|(?:initial_|min_)?loss_?scale)"
    rf"[a-z_/]{{0,30}}loss[a-z0-9_/]{{0,30}}[\"']?[=:] ?(?P<value>{_NUMBER}|-?nan|-?inf)\b"
)
# YOLO prints its losses as bare columns before the bar.
_NAN_COLUMNS = re.compile(r" nan +nan ")
_BAD_GRADIENTS = re.compile(rf"grad[_ ]norm{_IS}(?:nan|inf)\b")
_NAN_ITERATIONS = re.compile(r"number of nan iterations:\s*(?P<value>\d{1,12})")
_MEGATRON_TIME = re.compile(rf"elapsed time per iteration \((?P<unit>m?s)\): (?P<value>{_NUMBER})")
_TIMING = re.compile(
    rf"(?<![a-z_/])(?P<name>[a-z_/]{{0,30}}time[a-z_/]{{0,30}}|[a-z_]{{1,30}}_m?s|data|fwd|bwd|forward|backward|compute|comm|wait|dt)"
    rf"{_IS}(?P<value>{_NUMBER}) ?(?P<unit>ms|s|sec)?(?![\d:/a-z-])"
)
_STEP_TIME = re.compile(r"(?:train_)?(?:step|iter|batch)_?(?:time|s|ms)(?:_m?s)?|time(?:_per|/)_?(?:step|iter)|time|dt")
_RATES = (
    re.compile(rf"\((?P<unit>tflop)/s/gpu\){_IS}(?P<value>{_NUMBER})"),
    re.compile(
        rf"(?<!avg)(?P<unit>samples|tokens?|tok|images|imgs?)"
        rf"(?:/|[_ ]?per[_ ]?)s(?:ec(?:ond)?)?(?:/gpu)?{_IS}(?P<value>{_NUMBER})"
    ),
    re.compile(rf"(?<![\d.])(?P<value>{_NUMBER}) ?(?P<unit>samples|tokens?|tok|images|imgs?)/s"),
)
_RATE_WORDS = LineSearch(("tflop", "samples", "tok", "images", "img"))
_STEP_UNITS = ("it", "step", "steps", "batch")
_OTHER_WORK = re.compile(
    r"(?<![a-z])(?:(?:load|download|fetch|resolv|generat|tokeniz|process|extract|convert|captur|sav|evaluat|validat|test"
    r"|predict)ing|map|filter|eval|evaluation|valid|validation|val|test|sanity|processed)(?![a-z_.=-])"
)
# The word comes first, so that `re` can skip ahead to it.
_RANK = re.compile(r"rank(?:(?<![a-z_-]rank)(?<!local rank)|(?<=global_rank))[ =:]{0,2}(\d{1,7})\b")


class _Layout(NamedTuple):
    """Where a progress line has its numbers. Lines that differ only in their digits share one."""

    step: slice | None
    total: slice | None
    loss: slice | None
    rate: slice | None
    rate_unit: str | None
    # The name, the place and the units to a second of each part of the step.
    timings: tuple[tuple[str, slice, int], ...]
    step_time: tuple[slice, int] | None
    # A bar's speed, and whether that is in seconds a step and not steps a second.
    bar_speed: tuple[slice, bool] | None
    nan_iterations: slice | None
    is_bar: bool
    # It is a step even without a time or a total.
    is_evident: bool
    has_nan_columns: bool
    has_bad_gradients: bool


def parse_progress(line: Line) -> Sample | None:
    """None for anything but a training step: other work has progress bars too."""
    # A line with many metrics gives its total loss last.
    text = (line.body if len(line.message) <= HEAD_CHARS else f"{line.body} {line.message[-300:]}").lower()
    layout = _layout(zeroed(text)) if _WORTH_A_LOOK.occurs_in(text) else None
    if layout is None:
        return None
    step = int(text[layout.step]) if layout.step else None
    total = int(text[layout.total]) if layout.total else None
    step_seconds = _step_seconds(text, layout)
    if not (layout.is_evident or step_seconds or total):
        return None
    loss = float(text[layout.loss]) if layout.loss else None
    is_finite = loss is None or math.isfinite(loss)
    diverged = (
        # Lightning's bar shows NaN until the first step ends.
        (not is_finite and not (layout.is_bar and step == 0))
        or layout.has_nan_columns
        # The Hugging Face trainer logs a NaN loss as zero.
        or (layout.has_bad_gradients and loss == 0)
        or bool(layout.nan_iterations and int(text[layout.nan_iterations]))
    )
    return Sample(
        step=step,
        total=total,
        loss=loss if is_finite else None,
        step_seconds=step_seconds,
        rate=float(text[layout.rate]) if layout.rate else None,
        rate_unit=layout.rate_unit,
        timings=tuple([(name, float(text[place]) / units) for name, place, units in layout.timings]),
        diverged=diverged,
        gradients_diverged=layout.has_bad_gradients,
        is_bar=layout.is_bar,
        stamp=line.stamp,
    )


def progress_rank(line: Line) -> int | None:
    if line.speaker.rank is not None:
        return line.speaker.rank
    found = _RANK.search(line.body.lower())
    return int(found[1]) if found else None


@lru_cache(maxsize=1024)
def _layout(zeroed_text: bytes) -> _Layout | None:
    text = zeroed_text.decode()
    bar = _BAR.search(text) if "<" in text else None
    counter = bar or _EPOCH_STEP.search(text) or _STEP.search(text)
    loss = _LOSS.search(text) or (_NAMED_LOSS.search(text) if "loss" in text and (counter or "epoch" in text) else None)
    subject = counter or (loss if loss and ("epoch" in text or not loss["value"].isdecimal()) else None)
    if subject is None or _OTHER_WORK.search(text, 0, subject.start()) or (bar and not _counts_steps(bar)):
        return None
    parts = [] if "elapsed time per iteration" in text else list(_TIMING.finditer(text))[:8]
    rate = next(filter(None, (each.search(text) for each in _RATES)), None) if _RATE_WORDS.occurs_in(text) else None
    megatron = _MEGATRON_TIME.search(text)
    step_time = megatron or next((part for part in parts if _STEP_TIME.fullmatch(part["name"])), None)
    has_speed = bar and not megatron and re.fullmatch(r"\d+\.?\d*", bar["speed"] or "")
    nan_iterations = _NAN_ITERATIONS.search(text)
    return _Layout(
        step=_place(counter, "step") if counter else None,
        total=_place(counter, "total") if counter and counter["total"] else None,
        loss=_place(loss) if loss else None,
        rate=_place(rate) if rate else None,
        rate_unit=f"{rate['unit']}/s" if rate else None,
        timings=tuple((part["name"], _place(part), _units_to_a_second(part)) for part in parts),
        step_time=(_place(step_time), _units_to_a_second(step_time)) if step_time else None,
        bar_speed=(_place(bar, "speed"), bar["unit"].startswith("s/")) if bar and has_speed else None,
        nan_iterations=_place(nan_iterations) if nan_iterations else None,
        is_bar=bar is not None,
        is_evident=bool(loss or bar or rate or "lr=" in text or "skipped=" in text),
        has_nan_columns=bool(bar and _NAN_COLUMNS.search(text)),
        has_bad_gradients=bool(_BAD_GRADIENTS.search(text)),
    )


def _place(found: re.Match[str], group: str = "value") -> slice:
    return slice(*found.span(group))


def _counts_steps(bar: re.Match[str]) -> bool:
    return any(part in _STEP_UNITS for part in bar["unit"].split("/"))


def _units_to_a_second(timing: re.Match[str]) -> int:
    return 1000 if timing["unit"] == "ms" or timing.groupdict().get("name", "").endswith("_ms") else 1


def _step_seconds(text: str, layout: _Layout) -> float | None:
    if layout.bar_speed and (speed := float(text[layout.bar_speed[0]])):
        return speed if layout.bar_speed[1] else 1 / speed
    return float(text[layout.step_time[0]]) / layout.step_time[1] if layout.step_time else None
