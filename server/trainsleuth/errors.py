"""Expected failures. Anything else that is raised is a bug."""

from pathlib import PurePath
from traceback import walk_tb

from trainsleuth.model.base import Phrase, Scalar
from trainsleuth.model.gap import Gap


class TrainsleuthError(Exception):
    """A failure that the user can act on, worded by the phrase `error.<kind>` in `prompts/phrases`."""

    def __init__(self, kind: str, /, **details: Scalar) -> None:
        super().__init__(kind, details)
        self.kind = kind
        self.details = details

    @property
    def phrase(self) -> Phrase:
        return Phrase(f"error.{self.kind}", **self.details)

    def as_gap(self, source: str) -> Gap:
        """Records that `source` could not be read, so that a diagnosis can go on without it."""
        return Gap(source=source, kind=self.kind, reason=self.phrase)


def internal_error(bug: BaseException) -> TrainsleuthError:
    """Names a bug by its type and place. Its message is left out, because it can quote a secret."""
    while isinstance(bug, BaseExceptionGroup):
        bug = bug.exceptions[0]
    places = [f"{PurePath(frame.f_code.co_filename).name}:{line}" for frame, line in walk_tb(bug.__traceback__)]
    return TrainsleuthError("internal", exception=type(bug).__name__, place=" < ".join(reversed(places[-3:])))


class PlatformError(TrainsleuthError):
    """A request failed. `message` is the platform's own text, redacted; without a reply there is no `http_status`."""

    def __init__(self, kind: str, /, *, http_status: int | None = None, message: str = "", **details: Scalar) -> None:
        super().__init__(kind, http_status=http_status, message=message, **details)
        self.http_status = http_status
        self.message = message

    def as_gap(self, source: str) -> Gap:
        return Gap(
            source=source, kind=self.kind, reason=self.phrase, http_status=self.http_status, message=self.message
        )
