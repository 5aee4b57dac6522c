"""How far the job got, and how much of that a checkpoint holds."""

from collections.abc import Sequence

from trainsleuth.diagnosis.logs.speed import leading_series
from trainsleuth.logs.digest import Checkpoint, Digest
from trainsleuth.model.verdict import Progress


def summarise_progress(digests: Sequence[Digest]) -> Progress | None:
    leading = leading_series(digests)
    last = leading[1].recent[-1] if leading else None
    losses = [series.recent[-1].loss for digest in digests for series in digest.latest.series]
    saved = _latest_step([digest.checkpoint for digest in digests])
    begun = _latest_step([digest.unfinished_checkpoint for digest in digests])
    resumed_from = _latest_step([digest.latest.resumed for digest in digests])
    # What it resumed from is a checkpoint too, though the log that wrote it is gone.
    saved = saved if saved is not None else resumed_from
    speaker = leading[0] if leading else next((digest for digest in digests if digest.activity), None)
    step = last.step if last else None
    progress = Progress(
        last_step=step,
        total_steps=last.total if last else None,
        loss=last.loss if last and last.loss is not None else next(filter(None, losses), None),
        checkpoint_step=saved,
        incomplete_checkpoint_step=begun if begun is not None and (saved is None or begun > saved) else None,
        steps_lost=step - saved if step is not None and saved is not None and step >= saved else None,
        resumed=_resumed(digests),
        resumed_from_step=resumed_from,
        last_activity=speaker.activity if speaker else None,
    )
    return progress if progress != Progress() else None


def _latest_step(checkpoints: list[Checkpoint | None]) -> int | None:
    return max((each.step for each in checkpoints if each and each.step is not None), default=None)


def _resumed(digests: Sequence[Digest]) -> bool | None:
    if any(digest.latest.resumed for digest in digests):
        return True
    restarted = [digest for digest in digests if len(digest.attempts) > 1]
    before, after = leading_series(restarted, -2), leading_series(restarted)
    if not before or not after:
        return None
    old_start, new_start = before[1].early[0].step, after[1].early[0].step
    if old_start is None or new_start is None or before[0].source.starts_late:
        return None
    return (
        new_start > old_start
        if new_start != old_start or new_start <= 1 or not before[0].attempts[-2].resumed
        else None
    )
