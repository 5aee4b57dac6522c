"""Picks lines out of one log."""

from dataclasses import dataclass

from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest
from trainsleuth.logs.lines import LineParser
from trainsleuth.logs.quoting import cut
from trainsleuth.redaction import strip_controls

# Stands between lines that are not neighbours, as in grep's output.
BREAK = "--"
# So that a long line still shows the match when the result is cut to size.
_MATCHING_LINE_CHARS = 600


@dataclass(frozen=True)
class Selection:
    rank: int | None
    contains: str | None
    context_lines: int
    limit: int


@dataclass(frozen=True)
class Excerpt:
    lines: list[str]
    matches: int = 0
    matches_shown: int = 0
    of_other_ranks: int = 0
    left_out: bool = False


def lines_of_attempt(lines: list[str], digest: Digest, attempt: int) -> list[str]:
    """For a log in which a launcher started its processes several times."""
    last = digest.attempt_count
    first = last - len(digest.attempts) + 1
    number = last + attempt if attempt < 0 else attempt
    if not first <= number <= last:
        raise TrainsleuthError("unknown_attempt", attempt=attempt, first=first, last=last)
    ends = [0, *(each.end.line for each in digest.attempts[:-1]), len(lines)]
    return lines[ends[number - first] : ends[number - first + 1]]


def select_lines(lines: list[str], wanted: Selection) -> Excerpt:
    """The newest that fit. A line of no stated rank stays, since it can be any rank's."""
    kept = lines if wanted.rank is None else _without_other_ranks(lines, wanted.rank)
    dropped = len(lines) - len(kept)
    if wanted.contains is None:
        shown = [_as_displayed(line) for line in kept[-wanted.limit :]]
        return Excerpt(shown, of_other_ranks=dropped, left_out=len(kept) > wanted.limit)
    sought = wanted.contains.casefold()
    matching = {
        number: cut(part, _MATCHING_LINE_CHARS, wanted.contains)
        for number, line in enumerate(kept)
        for part in strip_controls(line).split("\n")
        if sought in part.casefold()
    }
    numbers = _around(list(matching), wanted, len(kept))
    shown = [BREAK if number is None else matching.get(number) or _as_displayed(kept[number]) for number in numbers]
    matches_shown = sum(number in matching for number in numbers)
    return Excerpt(shown, len(matching), matches_shown, dropped, left_out=matches_shown < len(matching))


def _around(matches: list[int], wanted: Selection, length: int) -> list[int | None]:
    """Line numbers, with None for a break. A match is taken with all its context, or not at all."""
    reach = min(wanted.context_lines, (wanted.limit - 1) // 2)
    newest_first: list[int | None] = []
    reached = length
    for match in reversed(matches):
        first, last = max(0, match - reach), min(reached - 1, match + reach)
        more = [*([None] if newest_first and reach and last < reached - 1 else []), *range(last, first - 1, -1)]
        if len(newest_first) + len(more) > wanted.limit:
            break
        newest_first += more
        reached = first
    return newest_first[::-1]


def _without_other_ranks(lines: list[str], rank: int) -> list[str]:
    parser = LineParser()

    def is_kept(number: int, line: str) -> bool:
        stated = {part.stated_rank() for part in parser.parse(number, line)} - {None}
        return not stated or rank in stated

    return [line for number, line in enumerate(lines) if is_kept(number, line)]


def _as_displayed(line: str) -> str:
    """Of a progress bar's redrawings, the last is what a terminal would show."""
    return line.rpartition("\n")[2]
