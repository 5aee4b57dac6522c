"""Reads how far a pod's start got, from what RLark's Ray wrappers and RLinf print."""

import re

from trainsleuth.model.first_run import Sighting, Stage, StartLog

# The gateway asks each pod for this many lines, and takes no parameter.
TAIL_LINES = 1000
CHECK_SECONDS = 900

# Enough of a line to recognise and to quote it.
_LINE_CHARS = 2000
_STAGES: tuple[tuple[Stage, re.Pattern[str]], ...] = (
    ("preparing", re.compile(r"^RLINF_NODE_RANK:|^Executing prepare script")),
    ("joining", re.compile(r"^Waiting for (?:\d+ nodes to join|head to be reachable)|^Connecting to Ray head at")),
    ("joining", re.compile(r"^Current node count:|^Could not retrieve node count")),
    ("idle", re.compile(r"^No run script provided")),
    ("waiting", re.compile(r"Waiting for \d+ nodes to be ready")),
    ("running", re.compile(r"^Executing run script|RLinf is running on a cluster|Global Step: ")),
)
# The last words of a wrapper.
_ENDED = re.compile(
    r"Stopping Ray (?:cluster|worker)\.\.\.$|^Ray worker process exited with code|^(?:Error: )?Ray CLI is not"
)
_RANK = re.compile(r"^RLINF_NODE_RANK: (\d{1,7})$")
_COUNTED = re.compile(r"^Current node count: (\d{1,7})")
_REMAINING = re.compile(r"^Time remaining: (-?\d{1,7})s")
_GAVE_UP = re.compile(r"^(?:Warning: )?Ray cluster check failed, proceeding anyway")
_AWAITED = re.compile(r"Waiting for (\d{1,7}) nodes to be ready")
_MEMBERS = re.compile(r"RLinf is running on a cluster with (\d{1,7}) node")
# RLinf prints its final configuration as JSON with an indent of two, which tells these keys from their namesakes.
_CONFIGURED = re.compile(r'^ {4}"num_nodes": (\d{1,7}),?$')
_OUTPUT = re.compile(r'^(?: {6}"log_path"| {4}"output_dir"): "([^"]{1,1000})",?$')
_SECTION = re.compile(r'^ {2}"(\w{1,80})": ')
# Its embodied runners print a table, and the others a progress bar.
_STEP = re.compile(r"Global Step: +(?:\d{1,3}%\|[^|]*\| *)?(\d{1,12})/(\d{1,12})")
_ANY_STEP = re.compile(r"(?i)\bstep[ :=]{1,9}\d")
_CLOCK = re.compile(r"(?:│ Elapsed: |Global Step:.{0,1800}?\d \[)(?:(\d{1,5}):)?(\d\d):(\d\d)")
_PACE = re.compile(r"(?:│ Step Time: |<[\d:]{1,12}, *)(\d{1,9}\.\d{1,9})s")
_ERROR = re.compile(r"Traceback \(most recent|Exiting main process due to a failure|\bKilled\b|core dumped")
_RAISED_AT = re.compile(r"ray::[\w.]{1,200}\(\) \(pid=\d+, ip=([\w.:]{1,45})|\bip=([\w.:]{1,45})\) Traceback")
_RELAYED = re.compile(r"\bpid=\d+, ip=")


def relays(lines: list[str]) -> bool:
    return any(_RELAYED.search(line, 0, _LINE_CHARS) for line in lines)


def read_start(pod: str, lines: list[str], *, is_head: bool) -> StartLog:
    log = StartLog(whole=len(lines) < TAIL_LINES)
    # The gate has turned a progress bar's carriage returns into breaks.
    texts = [text[:_LINE_CHARS].rstrip() for line in lines for text in line.split("\n") if text.strip()]
    section = ""
    for text in texts:
        log.stage = next((stage for stage, pattern in _STAGES if pattern.search(text)), log.stage)
        if not is_head and "Ray runtime started" in text:
            log.stage = "joined"
        if rank := _RANK.search(text):
            log.rank = int(rank[1])
        if is_head:
            section = opened[1] if (opened := _SECTION.search(text)) else section
            _read_cluster(log, pod, text)
            _read_config(log, pod, text, section)
            _read_training(log, pod, text)
    _read_end(log, pod, texts)
    return log


def _sighting(pod: str, text: str, pattern: re.Pattern[str]) -> Sighting | None:
    found = pattern.search(text)
    return found and Sighting(source=pod, text=text, number=int(found[1]) if found.groups() else None)


def _read_cluster(log: StartLog, pod: str, text: str) -> None:
    log.counted = _sighting(pod, text, _COUNTED) or log.counted
    log.gave_up = _sighting(pod, text, _GAVE_UP) or log.gave_up
    log.awaited = _sighting(pod, text, _AWAITED) or log.awaited
    if members := _sighting(pod, text, _MEMBERS):
        log.members, log.awaited = members, None
    elif log.awaited and _ANY_STEP.search(text):
        # The wait has no time limit, so training shows that it ended, even where RLinf's own line is not logged.
        log.stage, log.members, log.awaited = "running", log.awaited, None
    if remaining := _REMAINING.search(text):
        log.waited_seconds = CHECK_SECONDS - int(remaining[1])
    if raised := _RAISED_AT.search(text):
        log.raised_at = raised[1] or raised[2]


def _read_config(log: StartLog, pod: str, text: str, section: str) -> None:
    if section == "cluster":
        log.configured_nodes = _sighting(pod, text, _CONFIGURED) or log.configured_nodes
    elif section == "runner" and (output := _OUTPUT.search(text)) and output[1] not in log.outputs:
        log.outputs.append(output[1])


def _read_training(log: StartLog, pod: str, text: str) -> None:
    step = _STEP.search(text)
    # A bar is drawn before its first step, with no pace yet.
    if step and "<?" not in text:
        log.last_step = Sighting(source=pod, text=text, number=int(step[1]))
        log.first_step, log.raised_at = log.first_step or log.last_step, None
        log.completed = int(step[1]) >= int(step[2])
    if log.last_step and (clock := _CLOCK.search(text)):
        log.trained_seconds = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + int(clock[3])
        log.step_seconds = float(pace[1]) if (pace := _PACE.search(text)) else None
    log.completed = log.completed and not _ERROR.search(text)


def _read_end(log: StartLog, pod: str, texts: list[str]) -> None:
    """The script's end counts only among the last lines: a log holds one run, and nothing of it follows that."""
    endings = [index for index in range(max(0, len(texts) - 3), len(texts)) if _ENDED.search(texts[index])]
    before = texts[: endings[0]] if endings else texts
    log.ended = Sighting(source=pod, text=texts[endings[0]]) if endings else None
    last = next((text for text in reversed(before) if not text.startswith(("│", "├", "╰"))), "")
    # The table's first line tells more than its last.
    log.last_line = log.last_step if last.startswith("╭") else Sighting(source=pod, text=last) if last else None
    log.completed = log.completed and log.ended is not None
