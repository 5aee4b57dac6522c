"""A YAML or JSON value that remembers where it was written."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

# Stands in a value for a part that is known only at run time. Hydra's grammar takes it as an ordinary word.
UNKNOWN = "__unknown__"
# A key of an environment that has further variables, whose names are not known.
OTHER_VARIABLES = "*"


@dataclass(frozen=True, slots=True)
class Located:
    """The members of a map or a list are located too. Asking for what is not there gives None, at its parent's line."""

    value: Any
    file: str
    line: int
    # Where a text begins that has a line in the file for each of its own.
    text_line: int | None = None
    # It is quoted over several lines, which YAML would join. `value` has the line breaks.
    folded: bool = False

    def __getitem__(self, dotted: str) -> "Located":
        found = self
        for key in dotted.split("."):
            found = found.entries.get(key) or found.holding(None)
        return found

    def holding(self, value: Any) -> "Located":
        """A plain value, placed on this line."""
        if isinstance(value, dict):
            value = {str(key): self.holding(each) for key, each in value.items()}
        elif isinstance(value, list):
            value = [self.holding(each) for each in value]
        return Located(value, self.file, self.line)

    def with_value(self, value: Any) -> "Located":
        return replace(self, value=value)

    @property
    def entries(self) -> dict[str, "Located"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["Located"]:
        return self.value if isinstance(self.value, list) else []

    @property
    def is_set(self) -> bool:
        return self.value is not None

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def text(self) -> str:
        return "" if self.value is None or isinstance(self.value, dict | list) else str(self.value)

    @property
    def integer(self) -> int | None:
        return self.value if type(self.value) is int else None

    @property
    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: each.plain for key, each in self.value.items()}
        return [each.plain for each in self.value] if isinstance(self.value, list) else self.value

    @property
    def texts(self) -> dict[str, str]:
        return {key: each.text for key, each in self.entries.items()}

    def line_at(self, index: int) -> "Located":
        """The place of a line of this text, counted from 0."""
        return Located(None, self.file, self.line if self.text_line is None else self.text_line + index)

    def walk(self, path: str = "") -> Iterator[tuple[str, "Located"]]:
        """Itself and everything below it, each with its dotted path."""
        yield path, self
        for key, each in (*self.entries.items(), *enumerate(self.items)):
            yield from each.walk(f"{path}.{key}" if path else str(key))
