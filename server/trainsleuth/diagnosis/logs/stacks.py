"""Groups the ranks by their stacks, and finds the one that the others wait for."""

from collections import defaultdict
from collections.abc import Sequence

from trainsleuth.diagnosis.conclusion import Conclusion, cite_text
from trainsleuth.diagnosis.logs.clues import MISMATCH, rank_ranges
from trainsleuth.diagnosis.logs.doing import WAITING, own_frame
from trainsleuth.diagnosis.logs.processes import Dumped
from trainsleuth.logs.frames import Frame
from trainsleuth.model.base import Phrase
from trainsleuth.model.stacks import StackGroup
from trainsleuth.model.verdict import Culprit, Evidence

STALLED = "runtime.stalled"
_WRAPPERS = ("wrapper", "decorate_context", "_wrapped_call_impl", "_call_impl", "inner", "log_wrapper")

Group = list[Dumped]


def group_by_stack(processes: Sequence[Dumped]) -> list[Group]:
    """The largest first."""
    groups: dict[str, Group] = defaultdict(list)
    for process in processes:
        groups[process.place.key].append(process)
    return sorted(groups.values(), key=len, reverse=True)


def describe(group: Group) -> StackGroup:
    first = group[0]
    ranks = {each.rank for each in group if each.rank is not None}
    is_ranked = len(ranks) == len(group)
    called = _called(first.stack.frames)
    return StackGroup(
        count=len(group),
        ranks=rank_ranges(ranks) if is_ranked else None,
        source=None if is_ranked else first.digest.source.name,
        pid=None if is_ranked else first.stack.pid,
        frame=str(first.frame),
        calls=None if called is None else first.stack.frames[called].function,
        doing=first.place.doing,
    )


def compare_stacks(groups: list[Group]) -> tuple[Conclusion, Dumped | None]:
    """The conclusion, and the process that it blames."""
    processes = [each for group in groups for each in group]
    if len(processes) == 1:
        return _no_one("one", groups, cause="unknown"), None
    waiting = _waiting(groups, len(processes))
    waiters = [each for group in waiting or groups for each in group]
    if 2 * sum(bool(each.moved) for each in waiters) > len(waiters):
        return Conclusion("none", "inferred", notes=[Phrase("stacks.moving")]), None
    if len(groups) == 1:
        return _no_one("all_wait" if groups[0][0].place.doing in WAITING else "all_alike", groups), None
    places = {group[0].place.key for group in waiting}
    apart = [each for each in processes if each.place.key not in places]
    by_design = any(group[0].place.in_pipeline or group[0].place.doing == "send_recv" for group in groups)
    if not apart:
        if not by_design and (odd := _in_another_collective(groups, processes)):
            return _blame(odd, groups[0][0], MISMATCH, "other_collective"), odd
        return _no_one("pipeline" if by_design else "waits_differ", groups), None
    if waiting and (odd := _held_up(apart, waiting, by_design=by_design)):
        return _blame(odd, waiting[0][0], _cause(waiting), odd.place.doing), odd
    if by_design or not waiting or len(apart) == 1:
        return _no_one("pipeline" if by_design else "thin" if waiting else "scattered", groups), None
    return _several(apart, waiters), None


def _waiting(groups: list[Group], total: int) -> list[Group]:
    """With NCCL a collective returns at once, and the ranks wait at whichever line next reads from the GPU."""
    largest, *others = groups
    first = largest[0]
    is_blocked = first.stack.idle and any(group[0].place.doing in WAITING for group in others)
    presumed = first.place.doing == "other" and len(largest) >= 2 and 2 * len(largest) > total and not is_blocked
    if presumed and first.stack.idle is None:
        # Without py-spy's word, many at one line and one in a collective can be either way round.
        presumed = not any(group[0].place.doing in WAITING for group in others)
    return [group for group in groups if group[0].place.doing in WAITING or (presumed and group is largest)]


def _held_up(apart: list[Dumped], waiting: list[Group], *, by_design: bool) -> Dumped | None:
    """A line that shows nothing can be a wait for the GPU, unless the thread sleeps or all others are in one place."""
    count = sum(map(len, waiting))
    are_known = all(group[0].place.doing in WAITING for group in waiting)
    on_the_host = [
        each for each in apart if each.place.doing != "other" or (each.stack.idle and are_known and not by_design)
    ]
    if len(on_the_host) == 1 and count >= len(apart):
        return on_the_host[0]
    stands_alone = len(apart) == len(waiting) == 1 and count >= (2 if are_known else 3)
    return apart[0] if stands_alone and not by_design else None


def _in_another_collective(groups: list[Group], processes: list[Dumped]) -> Dumped | None:
    if len(groups) != 2 or len(groups[1]) != 1 or len(groups[0]) < 2 or missing_ranks(processes):
        return None
    usual, odd = groups[0][0], groups[1][0]
    # One collective is often called from two lines: one for its root, and one for the rest.
    same_call = _innermost(usual).function == _innermost(odd).function
    return odd if "collective" in (usual.place.doing, odd.place.doing) and not same_call else None


def missing_ranks(processes: Sequence[Dumped]) -> set[int]:
    """Those below the highest. A number too high to be one of a series is not taken for its end."""
    ranks = {each.rank for each in processes if each.rank is not None}
    if len(ranks) < len(processes):
        return set()
    return set(range(min(max(ranks), 100 * len(ranks)))) - ranks


def _cause(waiting: list[Group]) -> str:
    doing = {group[0].place.doing for group in waiting}
    return "network.rendezvous" if doing == {"joining"} else MISMATCH if doing & {"collective", "device"} else STALLED


def _blame(odd: Dumped, waiter: Dumped, cause: str, advice: str) -> Conclusion:
    culprit = Culprit(rank=odd.rank, pod=odd.pod, local_rank=odd.local_rank)
    summary = Phrase(
        "stacks.elsewhere", group=describe([odd]), local_rank=odd.local_rank, waits=odd.place.doing in WAITING
    )
    notes = [] if odd.moved is None else [Phrase("stacks.moved" if odd.moved else "stacks.unmoved")]
    steps = [Phrase(f"step.stuck_{advice}", frame=str(odd.frame))]
    steps += [Phrase("step.dump_again")] if odd.moved is None else []
    evidence = [*quote_stack(odd, waiter), *quote_stack(waiter)[-1:]]
    return Conclusion(cause, "inferred", evidence, culprit, notes, summary=summary, steps=steps)


def _several(apart: list[Dumped], waiters: list[Dumped]) -> Conclusion:
    pods = {each.pod for each in apart}
    is_one_pod = len(pods) == 1 and len(apart) <= len(waiters) and any(each.pod not in pods for each in waiters)
    ranks = {each.rank for each in apart if each.rank is not None}
    return Conclusion(
        STALLED,
        "symptom",
        [*quote_stack(apart[0], waiters[0]), *quote_stack(waiters[0])[-1:]],
        Culprit(pod=pods.pop()) if is_one_pod else None,
        summary=Phrase(
            "stacks.several", count=len(apart), ranks=rank_ranges(ranks) if len(ranks) == len(apart) else None
        ),
        steps=[Phrase("step.several_stuck", frame=str(apart[0].frame)), Phrase("step.dump_again")],
    )


def _no_one(reason: str, groups: list[Group], cause: str = STALLED) -> Conclusion:
    if reason in ("one", "scattered"):
        steps = [Phrase("step.capture_stacks")]
    elif reason == "all_alike":
        steps = [Phrase("step.all_stuck", frame=str(groups[0][0].frame))]
    else:
        steps = []
    return Conclusion(
        cause,
        "symptom",
        quote_stack(groups[0][0]),
        notes=[Phrase(f"stacks.{reason}")],
        summary=Phrase("stacks.no_one"),
        steps=[*steps, Phrase("step.capture_flight")],
    )


def quote_stack(process: Dumped, other: Dumped | None = None) -> list[Evidence]:
    """Its innermost frame, its call into a library, its own frame, and the frame at which it parts from the other."""
    frames, lines = process.stack.frames, process.stack.lines
    own = own_frame(frames)
    shown = {0, _called(frames) or 0, own}
    if other:
        common = {(frame.file, frame.line) for frame in other.stack.frames}
        apart = (
            at for at, frame in enumerate(frames) if not frame.is_native and (frame.file, frame.line) not in common
        )
        shown.add(max(apart, default=own))
    name = process.digest.source.name
    return [cite_text(name, frames[at].text, line=lines[at] if lines else None) for at in sorted(shown)]


def _called(frames: tuple[Frame, ...]) -> int | None:
    inner = range(own_frame(frames) - 1, -1, -1)
    return next((at for at in inner if frames[at].function not in _WRAPPERS and not frames[at].is_native), None)


def _innermost(process: Dumped) -> Frame:
    return next((frame for frame in process.stack.frames if not frame.is_native), process.frame)
