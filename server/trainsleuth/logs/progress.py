"""Reads step, loss and speed from a progress line: Megatron, Hugging Face, DeepSpeed, Lightning, tqdm or key=value."""

import math
import re

from trainsleuth.catalog.literals import LineSearch
from trainsleuth.logs.digest import Sample
from trainsleuth.logs.lines import HEAD_CHARS, Line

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
_NAN_ITERATIONS = re.compile(r"number of nan iterations:\s*[1-9]")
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
_RANK = re.compile(r"(?<![a-z_-])(?<!local )(?:global_)?rank[ =:]{0,2}(\d{1,7})\b")


def parse_progress(line: Line) -> Sample | None:
    """None for anything but a training step: other work has progress bars too."""
    # A line with many metrics gives its total loss last.
    text = (line.body if len(line.message) <= HEAD_CHARS else f"{line.body} {line.message[-300:]}").lower()
    if not _WORTH_A_LOOK.occurs_in(text):
        return None
    bar = _BAR.search(text) if "<" in text else None
    counter = bar or _EPOCH_STEP.search(text) or _STEP.search(text)
    loss_match = _LOSS.search(text) or (
        _NAMED_LOSS.search(text) if "loss" in text and (counter or "epoch" in text) else None
    )
    subject = counter or (
        loss_match if loss_match and ("epoch" in text or not loss_match["value"].isdecimal()) else None
    )
    if subject is None or _OTHER_WORK.search(text, 0, subject.start()) or (bar and not _counts_steps(bar)):
        return None
    timings = () if "elapsed time per iteration" in text else _timings(text)
    rate = next(filter(None, (each.search(text) for each in _RATES)), None) if _RATE_WORDS.occurs_in(text) else None
    step_seconds = _step_seconds(text, bar, timings)
    step = int(counter["step"]) if counter else None
    total = int(counter["total"]) if counter and counter["total"] else None
    if not (loss_match or bar or rate or step_seconds or total or "lr=" in text or "skipped=" in text):
        return None
    loss = float(loss_match["value"]) if loss_match else None
    # Lightning's bar shows NaN until the first step ends.
    bad_loss = loss is not None and not math.isfinite(loss) and not (bar and step == 0)
    bad_loss = bad_loss or bool(bar and _NAN_COLUMNS.search(text))
    bad_gradients = bool(_BAD_GRADIENTS.search(text))
    return Sample(
        step=step,
        total=total,
        loss=loss if loss is not None and math.isfinite(loss) else None,
        step_seconds=step_seconds,
        rate=float(rate["value"]) if rate else None,
        rate_unit=f"{rate['unit']}/s" if rate else None,
        timings=timings,
        # The Hugging Face trainer logs a NaN loss as zero.
        diverged=bad_loss or (bad_gradients and loss == 0) or bool(_NAN_ITERATIONS.search(text)),
        gradients_diverged=bad_gradients,
        is_bar=bar is not None,
        stamp=line.stamp,
    )


def progress_rank(line: Line) -> int | None:
    if line.speaker.rank is not None:
        return line.speaker.rank
    found = _RANK.search(line.body.lower())
    return int(found[1]) if found else None


def _counts_steps(bar: re.Match[str]) -> bool:
    return any(part in _STEP_UNITS for part in bar["unit"].split("/"))


def _timings(text: str) -> tuple[tuple[str, float], ...]:
    return tuple(
        (found["name"], float(found["value"]) / (1000 if found["unit"] == "ms" or found["name"].endswith("_ms") else 1))
        for found in _TIMING.finditer(text)
    )[:8]


def _step_seconds(text: str, bar: re.Match[str] | None, timings: tuple[tuple[str, float], ...]) -> float | None:
    if megatron := _MEGATRON_TIME.search(text):
        return float(megatron["value"]) / (1000 if megatron["unit"] == "ms" else 1)
    if bar and re.fullmatch(r"\d+\.?\d*", bar["speed"] or "") and (speed := float(bar["speed"])):
        return speed if bar["unit"].startswith("s/") else 1 / speed
    return next((seconds for name, seconds in timings if _STEP_TIME.fullmatch(name)), None)
