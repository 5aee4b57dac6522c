"""Checks on mounts, and on where the output goes."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.launch import RUNNERS, Launch
from trainsleuth.diagnosis.preflight.shell import resolved
from trainsleuth.model.located import UNKNOWN, Located
from trainsleuth.model.preflight import fail, warn
from trainsleuth.model.submission import Mount, Task, is_inside

WRAPPER_FOLDER = "/rlark/scripts"
LOG_PATH = "runner.logger.log_path"
# Nothing starts without these.
_VITAL = ("/", "/bin", "/lib", "/lib64", "/proc", "/usr", "/usr/bin", "/usr/lib")
# Images keep their interpreter, libraries or settings in these.
_INSTALLED = ("/etc", "/sbin", "/var", "/root", "/opt", "/opt/conda", "/opt/venv", "/usr/local", "/usr/local/bin")
# No image keeps code here, so a working directory below one is on the volume by intent.
_MOUNT_POINTS = ("/mnt/", "/nfs/", "/shared/")
_OUTPUT_FLAGS = (
    *("--output_dir", "--output", "--output_path", "--out_dir", "--save", "--save_dir", "--save_path"),
    *("--checkpoint_dir", "--ckpt_dir", "--default_root_dir", "--work_dir"),
)
_NOT_A_FOLDER = re.compile(r"(?i)|-.*|\d+|true|false|yes|no|none|json|text|/dev/(?:null|stdout)")
_OUTPUT_VARIABLES = ("OUTPUT_DIR", "CHECKPOINT_DIR", "CKPT_DIR", "SAVE_DIR")
_UPLOADERS = re.compile(r"cp|mv|ln|rsync|scp|tar|rclone|ossutil\w*|aws|s3cmd|s5cmd|gsutil|gcloud|azcopy|mc|hf")


def mounts_of(case: Case, *kinds: str) -> list[tuple[Task, Mount]]:
    return [(task, mount) for task in case.job.tasks for mount in task.mounts if not kinds or mount.kind in kinds]


def storage_class_of(task: Task, mount: Mount) -> Located | None:
    return task.at["kubernetes.workload.pvcStorageMap"].entries.get(mount.source.text)


def mounts_complete(case: Case) -> Outcomes:
    for task in case.job.tasks:
        yield from (
            fail("volume_missing", "no_pods", each.at, task.name, volume=each.volume) for each in task.undeclared
        )
    uses = Counter((task, mount.path) for task, mount in mounts_of(case))
    for task, mount in mounts_of(case):
        named = storage_class_of(task, mount)
        if not mount.path or uses[task, mount.path] > 1:
            yield fail("mount_target", "no_pods", mount.at, task.name, volume=mount.volume, path=mount.path)
        elif mount.kind == "host" and not mount.source.text:
            yield fail("host_source", "no_pods", mount.source, task.name, volume=mount.volume)
        elif mount.kind == "claim" and case.job.is_wrapped and not (named and named.text):
            # The claim can exist already.
            yield warn("claim_unmapped", "default_class", mount.source, task.name, claim=mount.source.text)
    if not case.job.has_templates:
        yield "runtime"


def storage_class(case: Case) -> Outcomes:
    users: dict[tuple[str, tuple[str, ...]], list[tuple[Task, Mount]]] = defaultdict(list)
    classes = case.inventory.storage_classes if case.inventory else None
    for task, mount in mounts_of(case, "claim"):
        if not ((at := storage_class_of(task, mount)) and at.text):
            continue
        users[mount.source.text, tuple(case.homes(task))].append((task, mount))
        if classes is None:
            yield "storage_classes"
        elif not (listed := [each for each in classes if each.name == at.text]):
            # The gateway lists object storage only, and leaves out a cluster that it cannot reach.
            known = [each.name for each in classes[:4]]
            yield warn("class_unlisted", "claim_pending", at, task.name, name=at.text, known=known)
        elif (homes := case.homes(task)) and not set(homes) & set(listed[0].namespaces):
            values = {"name": at.text, "clusters": listed[0].namespaces[:4], "homes": homes}
            yield warn("class_elsewhere", "claim_pending", at, task.name, **values)
    for (claim, _), sharing in users.items():
        if (pods := sum({task.name: task.replicas for task, _ in sharing}.values())) > 1:
            task, mount = sharing[-1]
            yield warn("claim_shared", "multi_attach", mount.source, task.name, claim=claim, pods=pods)


def mount_shadowing(case: Case) -> Outcomes:
    for task, launch in case.launches:
        directory = launch.command.directory if launch.command else task.container["workingDir"].text
        for mount in (each for each in task.mounts if each.path):
            path, values = posixpath.normpath(mount.path), {"path": mount.path}
            if case.job.is_wrapped and path == WRAPPER_FOLDER:
                yield fail("hides_wrapper", "no_pods", mount.at, task.name, **values)
            elif path in _VITAL:
                yield fail("hides_system", "cannot_start", mount.at, task.name, **values)
            elif path in _INSTALLED:
                yield warn("hides_system", "image_files_hidden", mount.at, task.name, **values)
            elif directory.startswith("/") and is_inside(directory, path) and not f"{path}/".startswith(_MOUNT_POINTS):
                yield warn("hides_directory", "image_files_hidden", mount.at, task.name, directory=directory, **values)
    if not case.job.has_templates:
        yield "runtime"


def persistent_output(case: Case) -> Outcomes:
    if not case.job.has_templates:
        yield "runtime"
        return
    for task in case.job.tasks:
        at = task.at["tensorBoardDir"]
        if at.text and task.container.is_set and not _keeps(task, resolved("/", at.text)):
            yield fail("tensorboard_not_kept", "output_lost", at, task.name, path=at.text, mounts=_kept_paths(task))
    found = list(outputs(case))
    for task, launch, key, at, path in found:
        yield from _kept(case, task, launch, key, at, path)
    if case.job.is_wrapped and not found and case.config:
        yield "output_path"
    elif not case.job.is_wrapped and not found and not any(mount.keeps_writes for _, mount in mounts_of(case)):
        yield warn("nothing_persistent", "output_lost", case.job.tasks[0].container)


def outputs(case: Case) -> Iterator[tuple[Task, Launch, str, Located, str]]:
    """Each place that is written to: by which task, under which setting, and its path in the container."""
    head, launch = case.job.head, case.launch
    if head and launch:
        directory = launch.command.directory if launch.command else UNKNOWN
        tree = case.config.tree if case.config else None
        logs = tree[LOG_PATH] if tree and tree[LOG_PATH].text else launch.override(LOG_PATH)
        if logs and "${" not in logs.text:
            yield head, launch, LOG_PATH, logs, resolved(directory, logs.text)
        if tree and case.layout and (tree["runner.save_interval"].integer or 0) > 0:
            key = (
                "runner.output_dir" if tree["runner.task_type"].text in ("reasoning", "coding_online_rl") else LOG_PATH
            )
            for task in case.layout.tasks_of("actor") if tree[key].text else []:
                yield task, launch, key, tree[key], resolved(directory, tree[key].text)
    for task, own in case.launches:
        if command := own.command:
            flags = [(flag, at) for flag in _OUTPUT_FLAGS if (at := command.option(flag))]
            variables = [(name, command.at.holding(task.env[name])) for name in _OUTPUT_VARIABLES if name in task.env]
            for key, at in flags or variables:
                if not _NOT_A_FOLDER.fullmatch(at.text):
                    yield task, own, key, at, at.text if "://" in at.text else command.absolute(at.text)


def _keeps(task: Task, path: str) -> bool:
    mount = task.mount_of(path)
    # A volume that is not declared is reported as such.
    return mount is not None and (mount.keeps_writes or mount.kind == "missing")


def _kept_paths(task: Task) -> list[str]:
    return [mount.path for mount in task.mounts if mount.keeps_writes][:4]


def _kept(case: Case, task: Task, launch: Launch, key: str, at: Located, path: str) -> Outcomes:
    if "://" in path or (path.startswith("/") and _keeps(task, path)) or not task.container.is_set:
        return
    # In a plain manifest, one rank often writes for all, and a launcher does not write.
    is_kept_by_another = not case.job.is_wrapped and any(_keeps(other, path) for other in case.job.tasks)
    if is_kept_by_another and not task.runs_own_processes:
        return
    mounts = _kept_paths(task)
    launcher = launch.program if launch.launcher and launch.launcher.sets_log_path and key == LOG_PATH else None
    shown = path if path.startswith("/") else at.text
    values = {"key": key, "path": shown.replace(UNKNOWN, "…"), "mounts": mounts, "launcher": launcher}
    known = path.partition(UNKNOWN)[0]
    is_in_doubt = case.job.is_wrapped and launch.doubt and at.file != case.job.at.file
    if UNKNOWN in path and any(each.path.startswith(known) for each in task.mounts if each.keeps_writes):
        yield warn("output_unresolved", "output_at_risk", at, task.name, **values)
        yield "output_path"
    elif is_kept_by_another or is_in_doubt or _is_moved(task, launch, path) or _saves_nothing(launch):
        yield warn("output_not_kept", "output_at_risk", at, task.name, **values)
    else:
        effect = "read_only" if (mount := task.mount_of(path)) and mount.read_only else "output_lost"
        yield fail("output_not_kept", effect, at, task.name, **values)


def _saves_nothing(launch: Launch) -> bool:
    """A Hugging Face trainer demands an output folder even then."""
    strategy = launch.command.option("--save_strategy") if launch.command else None
    return strategy is not None and strategy.text == "no"


def _is_moved(task: Task, launch: Launch, path: str) -> bool:
    """Whether a link, a copy or a sidecar can take the output somewhere that lasts."""
    commands, mount = launch.shell.commands, task.mount_of(path)
    start = next((index for index, each in enumerate(commands) if each is launch.command), 0)
    is_pushed = bool(launch.command and launch.command.option("--push_to_hub"))
    is_linked = any(each.words[0] in ("ln", "mount") for each in commands)
    is_copied = any(_UPLOADERS.fullmatch(each.words[0]) for each in commands[start + 1 :])
    is_handed_on = any(
        (_UPLOADERS.fullmatch(each.words[0]) or RUNNERS.fullmatch(each.words[0]) or each.words[0] == "trap")
        and path in " ".join(each.words)
        for each in commands
        if each is not launch.command
    )
    is_watched = mount is not None and any(
        each["name"].text == mount.volume for sidecar in task.sidecars for each in sidecar["volumeMounts"].items
    )
    return is_pushed or is_linked or is_copied or is_handed_on or is_watched
