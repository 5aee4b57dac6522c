"""Gathers the stacks that can be compared: one for each process that trains, with its rank where that is known."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile

from trainsleuth.diagnosis.logs.doing import WAITING, doing, is_in_a_pipeline, is_of_python, own_frame
from trainsleuth.diagnosis.logs.topology import Topology
from trainsleuth.logs.digest import Digest
from trainsleuth.logs.dumps import Stack
from trainsleuth.logs.findings import STEPS_TO_SURVIVE
from trainsleuth.logs.frames import Frame, outermost
from trainsleuth.model.stacks import Doing


@dataclass(frozen=True, slots=True)
class Place:
    """What a stack comes to, whichever tool took it."""

    # Files and lines, innermost first.
    key: str
    doing: Doing
    # The script that was run, if the stack reaches that far.
    program: str | None
    in_pipeline: bool


@dataclass(slots=True)
class Dumped:
    digest: Digest
    stack: Stack
    place: Place
    rank: int | None
    local_rank: int | None
    # Whether it was elsewhere in an earlier dump; None without one.
    moved: bool | None

    @property
    def pod(self) -> str | None:
        """The name of a file that holds one rank's dump is no pod's."""
        source = self.digest.source
        is_one_rank = self.digest.is_dump and source.rank is not None and source.node_rank is None
        return None if is_one_rank and self.rank is not None else source.pod

    @property
    def frame(self) -> Frame:
        return self.stack.frames[own_frame(self.stack.frames)]


def gather_processes(digests: Sequence[Digest], topology: Topology) -> tuple[list[Dumped], list[str]]:
    """The processes, and the names of the logs in which a stack was cut short or garbled."""
    found = _not_outlived(digests)
    # A stack that has lost its outer frames would look like one that is elsewhere.
    whole = [_is_whole(stack) for _, stack in found]
    tolerated = not any(whole)
    usable = [bool(stack.frames) and (is_whole or tolerated) for (_, stack), is_whole in zip(found, whole, strict=True)]
    skipped = [digest.source.name for (digest, _), is_usable in zip(found, usable, strict=True) if not is_usable]
    processes = [_dumped(*each, topology) for each, is_usable in zip(found, usable, strict=True) if is_usable]
    return _once_each(_of_the_job(processes)), list(dict.fromkeys(skipped))


def _not_outlived(digests: Sequence[Digest]) -> list[tuple[Digest, Stack]]:
    """When one log shows steps after all its dumps, those that the other ranks printed with them are as stale."""
    found = [(digest, stack) for digest in digests for stack in digest.latest.stacks.values()]
    fresh = [(digest, stack) for digest, stack in found if digest.latest.end.steps - stack.steps < STEPS_TO_SURVIVE]
    went_on = len({id(digest) for digest, _ in fresh}) < len({id(digest) for digest, _ in found})
    return [(digest, stack) for digest, stack in fresh if stack.tool == "py-spy" or not went_on]


def _is_whole(stack: Stack) -> bool:
    root = outermost(stack.frames)
    return stack.too_deep or bool(root and (root.is_entry or root.starts_a_thread))


def _dumped(digest: Digest, stack: Stack, topology: Topology) -> Dumped:
    rank, local_rank = topology.rank_of(digest, stack.speaker), topology.local_rank_of(digest, stack.speaker)
    return Dumped(digest, stack, _place(stack.frames), rank, local_rank, stack.moved)


@lru_cache(maxsize=1024)
def _place(frames: tuple[Frame, ...]) -> Place:
    python = [frame for frame in frames if not frame.is_native]
    # A process that polls is caught now in one of Python's own functions and now in another.
    steady = list(dropwhile(is_of_python, python)) or python
    program = next((frame.file for frame in reversed(python) if frame.function == "<module>"), None)
    key = " ".join(f"{frame.file}:{frame.line}" for frame in steady)
    return Place(key, doing(frames), program, is_in_a_pipeline(frames))


def _of_the_job(processes: list[Dumped]) -> list[Dumped]:
    """A loop over every Python process of a pod also catches monitors and notebooks."""
    programs = Counter(each.place.program for each in processes)
    training = {each.place.program for each in processes if each.place.doing in WAITING}
    training = training or {program for program, _ in programs.most_common(1)}
    return [each for each in processes if each.place.program in training or each.place.program is None]


def _once_each(processes: list[Dumped]) -> list[Dumped]:
    """The same process can have been dumped twice, or by two tools."""
    _forget_shared_ranks(processes)
    known: dict[tuple[str | None, int | None], Dumped] = {}
    unnamed: dict[tuple[str, bool], list[Dumped]] = defaultdict(list)
    ranked_views = {_view(each) for each in processes if each.rank is not None}
    for each in processes:
        if each.rank is None and (each.local_rank is None or ranked_views - {_view(each)}):
            unnamed[_view(each)].append(each)
            continue
        identity = (each.digest.source.pod, each.local_rank) if each.rank is None else (None, each.rank)
        first = known.setdefault(identity, each)
        # In one file, a second process with the same rank is a child that inherited the variable.
        if first.digest is not each.digest and first.stack.tool == each.stack.tool:
            first.moved = first.moved or first.place.key != each.place.key
    chosen, *others = sorted([list(known.values()), *unnamed.values()], key=len, reverse=True)
    for view in others:
        seen = {each.place.key for each in chosen}
        chosen += [each for each in view if each.place.key not in seen]
    return chosen


def _view(process: Dumped) -> tuple[str, bool]:
    return process.stack.tool, process.digest.is_dump


def _forget_shared_ranks(processes: list[Dumped]) -> None:
    """Where files of one rank's name hold different processes, the names count the ranks within each node."""
    pids: dict[int, set[int]] = defaultdict(set)
    named = [each for each in processes if each.rank is not None and each.stack.speaker.rank is None]
    for each in {id(each.digest): each for each in reversed(named)}.values():
        pids[each.rank or 0] |= {each.stack.pid} if each.stack.pid else set()
    if any(len(of_rank) > 1 for of_rank in pids.values()):
        for each in named:
            each.rank = None
