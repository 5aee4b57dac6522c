"""Which of several origins explains the others."""

from collections import defaultdict

from trainsleuth.catalog.cause import LAYERS, load_causes
from trainsleuth.diagnosis.logs.clues import Clue
from trainsleuth.logs.digest import Strength

_TIE_ORDER = ("hardware", "network", "image", "runtime", "resource", "config", "system")
_UNRECOGNISED = "runtime.exception"
# With more ordinary output than this between two errors, the second did not follow from the first.
_UNRELATED_AFTER_LINES = 30
_HINT_REACH_LINES = 5


def established_origins(clues: list[Clue]) -> list[Clue]:
    """Beside a real symptom, common wording or a handled exception counts only if the process ended on it."""
    origins = [clue for clue in clues if clue.finding.role == "origin"]
    symptoms = (clue for clue in clues if clue.finding.role == "symptom" and clue.cause != "unknown")
    if not any(clue.finding.strength >= Strength.ERROR for clue in symptoms):
        return origins
    endings = [
        clue
        for clue in clues
        if (clue.exit_code or 0) > 0 or (clue.finding.role == "origin" and clue.finding.is_exception)
    ]
    return [
        clue
        for clue in origins
        if not ((clue.finding.generic or clue.finding.is_exception) and clue.finding.strength < Strength.ERROR)
        or any(0 <= _lines_between(clue, ending) <= _HINT_REACH_LINES for ending in endings)
    ]


def first_origin(origins: list[Clue]) -> Clue | None:
    """The lowest layer, then the most specific, then the earliest."""
    candidates = _without_outlived(origins)
    firm = [clue for clue in candidates if _is_firm(clue, candidates)] or candidates
    if any(clue.finding.is_exception and not _is_vague(clue) for clue in firm):
        # The kernel reports on every program, and matters here only for a death that the job's logs do not explain.
        firm = [clue for clue in firm if not (clue.digest.is_system_log and clue.cause.startswith("runtime."))]
    recognised = any(not load_causes()[clue.cause].yields for clue in firm)
    specific = [clue for clue in firm if not (recognised and _is_vague(clue))]
    if not specific:
        return None
    lowest = min(_layer(clue) for clue in specific)
    return earliest([clue for clue in specific if _layer(clue) == lowest])


def earliest(clues: list[Clue]) -> Clue:
    """Lines order the clues of one log, and times those of several, where all have one."""
    by_log: dict[int, list[Clue]] = defaultdict(list)
    for clue in clues:
        by_log[id(clue.digest)].append(clue)
    firsts = [_first_in_log(log_clues) for log_clues in by_log.values()]
    times = [time for clue in firsts if (time := clue.time)]
    if len(times) == len(firsts):
        # Within a second, clocks and buffers decide the order more than the fault does.
        firsts = [clue for clue in firsts if clue.time and (clue.time - min(times)).total_seconds() < 1]
    return min(firsts, key=_tie_order)


def _first_in_log(clues: list[Clue]) -> Clue:
    first = min(clues, key=lambda clue: clue.line)
    # Common wording, such as an errno text, is read in the light of the specific message that goes with it.
    if first.finding.generic and not first.finding.is_exception:
        nearby = [c for c in clues if c.finding.first.ordinary - first.finding.last.ordinary <= _HINT_REACH_LINES]
        specific = [clue for clue in nearby if not clue.finding.generic and not load_causes()[clue.cause].yields]
        return min(specific, key=lambda clue: clue.line, default=first)
    return first


def _tie_order(clue: Clue) -> tuple[bool, bool, int, float]:
    category = clue.cause.partition(".")[0]
    order = _TIE_ORDER.index(category) if category in _TIE_ORDER else len(_TIE_ORDER)
    seconds = (clue.time - clue.time.min).total_seconds() if clue.time else 0.0
    return _is_vague(clue), clue.cause == _UNRECOGNISED, order, seconds


def _layer(clue: Clue) -> int:
    return LAYERS.index(load_causes()[clue.cause].layer)


def _is_vague(clue: Clue) -> bool:
    """An exception that nothing caught is a cause in its own right, recognised or not."""
    own_error = clue.cause == _UNRECOGNISED and clue.finding.strength == Strength.FATAL
    return load_causes()[clue.cause].yields and not own_error


def _is_firm(clue: Clue, others: list[Clue]) -> bool:
    finding = clue.finding
    if load_causes()[clue.cause].layer != "application" and not load_causes()[clue.cause].yields:
        return finding.strength >= Strength.ERROR or not finding.generic
    if finding.strength == Strength.HINT:
        return any(
            0 <= _lines_between(clue, other) <= _HINT_REACH_LINES for other in others if other.finding.is_exception
        )
    return finding.strength >= Strength.ERROR and not finding.recurring


def _lines_between(earlier: Clue, later: Clue) -> int:
    """Ordinary lines from one clue to a later one in the same log; negative if they do not stand so."""
    if earlier.digest is not later.digest or later.line <= earlier.finding.last.line:
        return -1
    return later.finding.first.ordinary - earlier.finding.last.ordinary


def _without_outlived(origins: list[Clue]) -> list[Clue]:
    """Drops a handled error when, much later, the same log shows another one."""
    last_in_log = {
        id(clue.digest): clue
        for clue in sorted(origins, key=lambda clue: clue.line)
        if clue.finding.strength >= Strength.ERROR and clue.exit_code is None
    }

    def outlived(clue: Clue) -> bool:
        last = last_in_log.get(id(clue.digest))
        handled = clue.finding.strength < Strength.FATAL and load_causes()[clue.cause].layer == "application"
        if not handled or last is None or last is clue:
            return False
        # A traceback that was only logged, before the recognised one that ended the program.
        is_final = last.finding.strength == Strength.FATAL and not load_causes()[last.cause].yields
        superseded = is_final and clue.cause == _UNRECOGNISED and clue.line < last.line
        return superseded or _lines_between(clue, last) > _UNRELATED_AFTER_LINES

    return [clue for clue in origins if not outlived(clue)]
