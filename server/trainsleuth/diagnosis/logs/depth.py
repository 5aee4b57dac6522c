"""Which truncated logs may hide the first error."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from trainsleuth.diagnosis.logs.clues import Clue, pod_of
from trainsleuth.logs.digest import Digest

# With this much ordinary output above its first error, a tail holds the start of the failure.
_ORDINARY_LINES = 30


def pods_hiding_errors(digests: Sequence[Digest], clues: list[Clue]) -> list[str]:
    """The most promising first: the pod that ended unlike the others, and then the one that ended earliest."""
    by_log: dict[int, list[Clue]] = defaultdict(list)
    for clue in clues:
        by_log[id(clue.digest)].append(clue)
    hiding = [digest for digest in digests if _may_hide(digest, by_log[id(digest)], job_has_errors=bool(clues))]
    endings = {id(digest): _ending(digest, by_log[id(digest)]) for digest in hiding}
    frequency = Counter(endings.values())

    def promise(digest: Digest) -> tuple[int, bool, str]:
        stamps = [ended.position.stamp for ended in digest.latest.exits if ended.position.stamp]
        return frequency[endings[id(digest)]], not stamps, min(stamps, default="")

    return [pod_of(digest) for digest in sorted(hiding, key=promise)]


def _may_hide(digest: Digest, clues: list[Clue], *, job_has_errors: bool) -> bool:
    if digest.source.ends_early or not digest.source.starts_late:
        return digest.source.ends_early
    if not clues:
        return job_has_errors and not digest.latest.series
    first = min(clues, key=lambda clue: clue.line).finding.first
    return first.steps == 0 and first.ordinary < _ORDINARY_LINES


def _ending(digest: Digest, clues: list[Clue]) -> tuple[frozenset[str], tuple[int, ...]]:
    causes = frozenset(clue.cause for clue in clues if clue.exit_code is None)
    return causes, tuple(sorted(ended.code for ended in digest.latest.exits))
