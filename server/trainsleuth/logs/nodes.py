"""Tells a relaunch from another node's log in the same file, as `cat *.log` makes."""

from dataclasses import replace

from trainsleuth.logs.digest import Attempt, Digest


def split_by_node(digest: Digest) -> list[Digest]:
    """A relaunch runs the same ranks again. Where a launch shares none with the one before, it is another node's."""
    attempts = [attempt for attempt in digest.attempts if _shows_anything(attempt)] or digest.attempts[-1:]
    nodes = [[attempts[0]]]
    for attempt in attempts[1:]:
        if _is_elsewhere(attempt, nodes[-1][-1]):
            nodes.append([])
        nodes[-1].append(attempt)
    if len(nodes) == 1:
        dropped = len(digest.attempts) - len(attempts)
        return [replace(digest, attempts=attempts, attempt_count=digest.attempt_count - dropped)]
    return [_of_node(digest, launches, number) for number, launches in enumerate(nodes, 1)]


def _shows_anything(attempt: Attempt) -> bool:
    return any((attempt.findings, attempt.exits, attempt.series, attempt.finished, attempt.resumed, attempt.stacks))


def _is_elsewhere(later: Attempt, earlier: Attempt) -> bool:
    ranks, earlier_ranks = later.stated_ranks(), earlier.stated_ranks()
    # Only torchrun's last table lists a node's ranks, and it is not printed before a restart.
    has_table = any(ended.rank is not None and ended.local_rank is not None for ended in earlier.exits)
    hosts, earlier_hosts = ({ended.host for ended in each.exits} - {None} for each in (later, earlier))
    lists_all = any(ended.signalled for ended in earlier.exits) or (bool(hosts) and not hosts & earlier_hosts)
    return has_table and bool(ranks) and not ranks & earlier_ranks and (lists_all or len(earlier_ranks) > 1)


def _of_node(digest: Digest, attempts: list[Attempt], number: int) -> Digest:
    exits = attempts[-1].exits
    hosts = {ended.host for ended in exits if ended.host}
    offsets = {
        ended.rank - ended.local_rank for ended in exits if ended.rank is not None and ended.local_rank is not None
    }
    pod = hosts.pop() if len(hosts) == 1 else f"{digest.source.pod or digest.source.name} (part {number})"
    return replace(
        digest,
        source=replace(digest.source, pod=pod),
        attempts=attempts,
        attempt_count=len(attempts),
        rank_offset=min(offsets, default=None),
        merges_nodes=len(offsets) > 1,
    )
