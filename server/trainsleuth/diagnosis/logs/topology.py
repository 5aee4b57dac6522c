"""Works out which global ranks ran in which pod."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from trainsleuth.diagnosis.logs.clues import pod_of
from trainsleuth.logs.digest import Digest, Exit
from trainsleuth.logs.lines import Speaker


class Topology:
    def __init__(self, digests: Sequence[Digest]) -> None:
        self.pods: dict[str, list[Digest]] = defaultdict(list)
        for digest in digests:
            if digest.holds_program_output:
                self.pods[pod_of(digest)].append(digest)
        self.digests = [digest for logs in self.pods.values() for digest in logs]
        self._stated = {pod: _stated_ranks(logs) for pod, logs in self.pods.items()}
        self.ranks_per_pod = self._common_size()
        self._offsets = {pod: self._offset(pod) for pod in self.pods}

    def rank_of(self, digest: Digest, speaker: Speaker) -> int | None:
        if speaker.rank is not None or digest.source.rank is not None:
            return digest.source.rank if speaker.rank is None else speaker.rank
        local_rank = self.local_rank_of(digest, speaker)
        if local_rank is not None:
            offset = self._offsets.get(pod_of(digest))
            return None if offset is None or digest.merges_nodes else offset + local_rank
        return None if digest.spawns_ranks else speaker.task

    def local_rank_of(self, digest: Digest, speaker: Speaker) -> int | None:
        return digest.source.local_rank if speaker.local_rank is None else speaker.local_rank

    def rank_of_exit(self, digest: Digest, ended: Exit) -> int | None:
        return self.rank_of(digest, Speaker(ended.rank, ended.local_rank))

    def ranks_in(self, pod: str) -> set[int]:
        """Every rank of the pod, those that never spoke included."""
        offset = self._offsets.get(pod)
        if offset is None or self.ranks_per_pod is None:
            return self._stated.get(pod, set())
        return self._stated[pod] | set(range(offset, offset + self.ranks_per_pod))

    def ranks_of_quiet_pod(self, pod: str) -> set[int]:
        """For the only pod whose log may state no rank: its ranks are those that no other pod has."""
        world = len(self.pods) * (self.ranks_per_pod or 0)
        return self.ranks_in(pod) or set(range(world)).difference(*map(self.ranks_in, self.pods))

    def pod_with(self, rank: int) -> str | None:
        return next((pod for pod in self.pods if rank in self.ranks_in(pod)), None)

    def node_of(self, pod: str, rank: int | None) -> str | None:
        """Inside a container the launcher's host name is the pod's, which is no node."""
        logs = self.pods.get(pod, [])
        if platform_node := next((digest.source.node for digest in logs if digest.source.node), None):
            return platform_node
        newest = max((digest.source.attempt or 0 for digest in logs), default=0)
        exits = (ended for digest in logs if (digest.source.attempt or 0) == newest for ended in digest.latest.exits)
        hosts = {ended.host for ended in exits if ended.host and (rank is None or ended.rank == rank)}
        return host if len(hosts) == 1 and not (host := hosts.pop()).startswith(pod) else None

    def _common_size(self) -> int | None:
        """Ranks in a pod, from the spacing of the pods' first ranks, or else from the fullest pod."""
        offsets = sorted({digest.rank_offset for digest in self.digests if digest.rank_offset is not None})
        if any(digest.merges_nodes for digest in self.digests):
            return None
        local_sizes = [max(_local_ranks(logs), default=-1) + 1 for logs in self.pods.values()]
        spans = [max(ranks) - min(ranks) + 1 for ranks in self._stated.values() if ranks]
        fullest = max([*local_sizes, *spans], default=0)
        steps = [later - earlier for earlier, later in pairwise(offsets)]
        if steps and len(offsets) == len(self.pods):
            return max(fullest, min(steps))
        return fullest or None

    def _offset(self, pod: str) -> int | None:
        logs, ranks, size = self.pods[pod], self._stated[pod], self.ranks_per_pod
        if (
            stated := next((digest.rank_offset for digest in logs if digest.rank_offset is not None), None)
        ) is not None:
            return stated
        if ranks:
            return 0 if 0 in ranks else min(ranks) // size * size if size and len(self.pods) > 1 else None
        node_rank = logs[0].source.node_rank
        return 0 if node_rank == 0 else node_rank * size if node_rank and size else None


def _stated_ranks(logs: list[Digest]) -> set[int]:
    """Of the latest attempt: an elastic restart can hand the ranks out anew."""
    ranks = {rank for digest in logs for rank in digest.latest.stated_ranks()}
    return ranks | {digest.source.rank for digest in logs if digest.source.rank is not None}


def _local_ranks(logs: list[Digest]) -> set[int]:
    ranks = {ended.local_rank for digest in logs for ended in digest.latest.exits}
    return {rank for rank in ranks | {digest.source.local_rank for digest in logs} if rank is not None}
