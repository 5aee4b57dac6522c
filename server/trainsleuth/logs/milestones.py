"""Notices checkpoints, resumption, the end of training, and what the job was last doing."""

import re

from trainsleuth.catalog.literals import LineSearch
from trainsleuth.logs.digest import Activity, Checkpoint, Quote
from trainsleuth.logs.lines import Line
from trainsleuth.logs.quoting import quote

ANCHORS = (
    "saving checkpoint",
    "saving model",
    "saved checkpoint",
    "checkpoint saved",
    "saving the checkpoint",
    "about to be saved",
    "is ready now",
    "resuming from",
    "resumed from",
    "loaded checkpoint",
    "continuing training from",
    "restored all states",
)

_ABOUT_STATE = LineSearch(("sav", "checkpoint", "ckpt", "writing", "resum", "restor", "train", "finished"))
_ABOUT_WORK = LineSearch(
    ("eval", "valid", "compil", "build", "autotun", "loading", "nccl", "barrier", "reduce", "gather")
)
_SAVED = re.compile(
    r"\bsaved (?:\w+ ){0,2}(?:checkpoint|ckpt)"
    r"|(?:checkpoint|ckpt)\b.{0,80}\b(?<!be )(?<!not )(?:saved|written|is ready now)"
    r"|(?:finished|done) saving|checkpoint (?:save )?(?:complete|done|finished)"
)
_SAVING = re.compile(
    r"\b(?:saving|writing) (?:\w+ ){0,2}(?:checkpoint|ckpt|model|state)|checkpoint .{0,40}about to be saved"
)
_RESUMED = re.compile(
    r"\bresum(?:ed|ing) (?:\w+ ){0,2}(?:from|at)|loaded checkpoint|continuing training from|restored all states"
)
_NEGATED = re.compile(r"\b(?:not|no|cannot|fail\w*|error|unable|skip\w*|scratch|will)\b")
_FINISHED = re.compile(
    r"training (?:is |has )?(?:finished|complete|done)|(?:finished|done) training|'train_runtime'"
    r"|`trainer\.fit` stopped|worker group successfully finished"
)
_STEP = re.compile(r"(?:step|iter(?:ation)?|checkpoint|ckpt)[-_ =:]{0,12}(\d{1,12})")
_ACTIVITIES: tuple[tuple[Activity, re.Pattern[str]], ...] = (
    (
        "evaluation",
        re.compile(
            r"running (?:evaluation|validation)|\b(?:evaluating|validating)\b"
            r"|\b(?:validation|eval)\b.{0,30}%\||start\w* (?:eval|valid)"
        ),
    ),
    ("compilation", re.compile(r"\bcompiling\b|building extension module|\bautotun(?:e|ing)\b|torch\.compile")),
    (
        "loading",
        re.compile(r"\b(?:down)?loading (?:\w+ ){0,2}(?:checkpoint|model|data|weights|shards)|building .{0,30}dataset"),
    ),
    ("collective", re.compile(r"nccl info (?!.*(?:complete|connected all))")),
    (
        "collective",
        re.compile(r"\b(?:barrier|all_?reduce|all_?gather|reduce_?scatter)\b(?!.*(?:done|took|complete|[=.]{2}))"),
    ),
)


class MilestoneReader:
    def __init__(self) -> None:
        self.checkpoint: Checkpoint | None = None
        self.unfinished_checkpoint: Checkpoint | None = None
        self.resumed: Checkpoint | None = None
        self.activity: Activity | None = None
        self.activity_quote: Quote | None = None
        self._announces_completion = False

    def read(self, line: Line, step: int | None) -> Activity | None:
        """Returns the activity that the line begins, if any. `step` is the last one reached."""
        text = line.body.lower()
        if self.activity == "collective" and text.strip():
            # Whatever is printed next shows that the collective returned.
            self.activity = None
        about_state, about_work = _ABOUT_STATE.occurs_in(text), _ABOUT_WORK.occurs_in(text)
        if not (about_state or about_work) or _NEGATED.search(text.partition("/")[0]):
            return None
        activity = self._read_state(line, text, step) if about_state else None
        if activity is None and about_work:
            activity = next((name for name, pattern in _ACTIVITIES if pattern.search(text)), None)
        if activity:
            self.activity, self.activity_quote = activity, quote(line)
        return activity

    def _read_state(self, line: Line, text: str, step: int | None) -> Activity | None:
        if _SAVED.search(text):
            begun = self.unfinished_checkpoint
            self.checkpoint = Checkpoint(_step_in(text, begun.step if begun else step), quote(line))
            self.unfinished_checkpoint, self._announces_completion = None, True
            return "training"
        if _SAVING.search(text):
            self.unfinished_checkpoint = Checkpoint(_step_in(text, step), quote(line))
            self._announces_completion = self._announces_completion or "async" in text
            return "checkpoint"
        if _RESUMED.search(text):
            self.resumed = Checkpoint(_step_in(text, self.resumed.step if self.resumed else None), quote(line))
            return "loading"
        return "finished" if _FINISHED.search(text) else None

    def note_step(self, line: Line, step: int | None) -> None:
        self.activity, self.activity_quote = "training", quote(line)
        begun = self.unfinished_checkpoint
        # Some trainers never say that a save ended. Theirs block, so a later step shows that it did.
        if begun and not self._announces_completion and (step is None or begun.step is None or step > begun.step):
            self.checkpoint, self.unfinished_checkpoint = begun, None

    def end_attempt(self) -> None:
        self.resumed = None
        if self.unfinished_checkpoint:
            # The next attempt's steps say nothing about a save that the last one left open.
            self._announces_completion = True


def _step_in(text: str, otherwise: int | None) -> int | None:
    found = _STEP.search(text)
    return int(found[1]) if found else otherwise
