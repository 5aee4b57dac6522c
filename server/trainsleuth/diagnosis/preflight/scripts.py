"""Checks on the prepare and run scripts."""

import re

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.shell import Shell
from trainsleuth.model.located import UNKNOWN
from trainsleuth.model.preflight import fail, warn

_RECORD_LINK = re.compile(
    r"(?i)https?://[^\s\"']{0,200}?(?:confluence|atlassian\.net|notion\.s|feishu\.cn/(?:doc|wiki|sheet)|larksuite"
    r"|yuque\.com|docs\.google|docs\.qq|alidocs|sharepoint|/wiki/|wiki\.|launch[-_]?(?:record|manifest))"
)
_NEVER_RETURNS = re.compile(r"exit(?: .*)?|exec .+|sleep inf(?:inity)?|tail -f /dev/null")
_RECORD_NAME = re.compile(r"(?i)(?:launch|deploy(?:ment)?|run)_(?:record|manifest)|record_(?:url|link)|runbook")


def run_script(case: Case) -> Outcomes:
    for task in case.job.tasks:
        at = task.at["runScript"]
        if task.is_head and not at.text.strip():
            yield fail("no_run_script", "sleeps", at, task.name)
        elif at.text.strip() and not task.is_head and case.job.head:
            yield warn("run_script_ignored", "never_runs", at, task.name)
        for script in task.scripts:
            if script.folded:
                yield warn("script_folded", "lines_joined", script, task.name)
            if "\r\n" in script.text:
                yield fail("script_crlf", "carriage_return", script, task.name)
        prepare = Shell({}, UNKNOWN)
        prepare.run(task.at["prepareScript"])
        for command in prepare.commands:
            text = " ".join(command.words)
            if command.always_runs and command.then != "&" and _NEVER_RETURNS.fullmatch(text):
                yield fail("prepare_ends", "ray_never_starts", command.at, task.name, command=text)


def startup_check(case: Case) -> Outcomes:
    launch = case.launch
    if not (launch and launch.command):
        return
    has_pipefail = any("pipefail" in command.words for command in launch.shell.commands)
    if launch.launcher and launch.launcher.sets_log_path and "pipefail" not in launch.command.words:
        yield warn("launcher_tee", "status_lost", launch.command.at, launcher=launch.program)
    elif launch.command.then in ("|", "|&") and not has_pipefail:
        yield warn("piped", "status_lost", launch.command.at, program=launch.program)
    elif launch.command.then == "&" and launch.command is launch.shell.commands[-1]:
        yield fail("in_background", "head_exits", launch.command.at, program=launch.program)


def working_directory(case: Case) -> Outcomes:
    head, launch = case.job.head, case.launch
    if head and launch and launch.command and not head.container["workingDir"].text:
        moves = [each.words[-1] for each in launch.shell.commands if each.words[0] in ("cd", "pushd")]
        if not any(target.startswith(("/", "~", UNKNOWN)) for target in moves):
            yield warn("no_directory", "image_directory", launch.command.at)


def run_config(case: Case) -> Outcomes:
    head, launch = case.job.head, case.launch
    if not (head and launch and head.at["runScript"].text.strip()):
        return
    for at in launch.dropped:
        yield warn("override_dropped", "override_unused", at, override=at.text, launcher=launch.program)
    if case.config is None:
        return
    at = launch.command.at if launch.command else head.at["runScript"]
    if launch.doubt:
        yield warn("config_in_doubt", "checked_as_given", launch.doubt)
    elif launch.config_name is None:
        yield warn("config_unnamed", "checked_as_given", at, given=case.config.files[0])
    elif case.config.name and launch.config_name != case.config.name:
        yield warn("config_differs", "checked_as_given", at, name=launch.config_name, given=case.config.files[0])


def no_record_links(case: Case) -> Outcomes:
    for task in case.job.tasks:
        for at in (each for container in task.containers for each in container["env"].items):
            if _RECORD_NAME.search(at["name"].text) or _RECORD_LINK.search(at["value"].text):
                yield warn("record_link", "link_exposed", at, task.name)
        for script in (task.at["prepareScript"], task.at["runScript"]):
            for index, line in enumerate(script.text.split("\n")):
                if _RECORD_LINK.search(line):
                    yield warn("record_link", "link_exposed", script.line_at(index), task.name)
