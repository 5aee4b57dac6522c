"""Shows what the ranks have in common, and what sets one pod apart."""

from collections import defaultdict
from collections.abc import Sequence

from trainsleuth.diagnosis.conclusion import cite, cite_text
from trainsleuth.diagnosis.logs.clues import Clue, pod_of, rank_ranges, ranks_of
from trainsleuth.logs.digest import Digest, Quote, Strength
from trainsleuth.logs.lines import LineParser
from trainsleuth.logs.quoting import cut, shape
from trainsleuth.model.verdict import Evidence, RankGroup

_GROUPS = 4
_GROUP_CHARS = 170
_DISTINCTIVE_LINES = 4


def fold_ranks(clues: list[Clue]) -> list[RankGroup]:
    """One line for each thing that ranks said, origins first. A launcher's own words are left out."""
    folded: dict[tuple[str, str], list[Clue]] = defaultdict(list)
    for clue in clues:
        if clue.cause != "unknown" and clue.finding.strength >= Strength.ERROR and not clue.digest.is_system_log:
            wording = shape(_message(clue.finding.quote))[:40] if clue.cause == "runtime.exception" else ""
            folded[clue.cause, wording].append(clue)
    groups = [_group(members) for members in folded.values()]
    return sorted(groups, key=lambda group: (group.role != "origin", -group.count))[:_GROUPS]


def _group(members: list[Clue]) -> RankGroup:
    ranks = ranks_of(members)
    first = min(members, key=lambda clue: (clue.finding.role != "origin", clue.exit_code is not None))
    text = cite_text("", _message(first.finding.quote), first.finding.quote.focus, leading=True).text
    return RankGroup(
        cause=first.cause,
        role="origin" if first.finding.role == "origin" else "symptom",
        count=len(ranks) or sum(clue.finding.count for clue in members),
        ranks=rank_ranges(ranks) or None,
        pods=len({clue.pod for clue in members}),
        text=cut(text, _GROUP_CHARS, first.finding.quote.focus),
    )


def _message(quote: Quote) -> str:
    return next(LineParser().parse(quote.number, quote.text)).message


def distinctive_lines(digests: Sequence[Digest]) -> list[Evidence]:
    """The last lines of the pod that differs from its peers. The first pod always does, so it is the last resort."""
    if len({pod_of(digest) for digest in digests}) < 2:
        return []
    printed_by: dict[str, set[str]] = defaultdict(set)
    for digest in digests:
        for quote in digest.tail:
            printed_by[_wording(quote, digest)].add(pod_of(digest))
    own_lines = [(d, [quote for quote in d.tail if len(printed_by[_wording(quote, d)]) == 1]) for d in digests]
    differing = sorted((pair for pair in own_lines if pair[1]), key=lambda pair: bool(pair[0].latest.series))
    # When most pods have lines of their own, none is set apart by that.
    if not differing or len(differing) > max(2, len(digests) // 4):
        return []
    digest, quotes = differing[0]
    return [cite(digest.source.name, quote) for quote in quotes[-_DISTINCTIVE_LINES:]]


def _wording(quote: Quote, digest: Digest) -> str:
    return shape(quote.text.replace(pod_of(digest), ""))
