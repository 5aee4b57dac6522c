"""A mount hides what the image has in that folder. Over a system folder, that keeps the program from starting."""

import posixpath
import re
from datetime import timedelta

from trainsleuth.diagnosis.conclusion import cite_text, distinct
from trainsleuth.diagnosis.dossier import Dossier
from trainsleuth.model.base import Phrase
from trainsleuth.model.recovery import Mount
from trainsleuth.model.verdict import Verdict

# Nothing starts without these. The others are sometimes replaced on purpose.
VITAL_FOLDERS = ("/", "/bin", "/lib", "/lib64", "/proc", "/usr", "/usr/bin", "/usr/lib")
_PROGRAMS = (*VITAL_FOLDERS, "/sbin", "/usr/local", "/usr/local/bin", "/usr/local/lib", "/opt/conda", "/opt/venv")
_SYSTEM = (*_PROGRAMS, "/etc", "/sys", "/dev", "/run", "/var", "/opt")
_MISSING_SOFTWARE = ("runtime.command", "runtime.missing_dependency")
_UNEXPLAINED = ("unknown", "system.platform", "config.mount")
# An interpreter that says this has started, and it is the user's own file that it lacks.
_OWN_FILE = r"can't open file|\.(?:sh|py): No such file"
_START_UP = timedelta(minutes=5)


def review_mounts(dossier: Dossier, mounts: list[Mount], verdict: Verdict) -> None:
    covering = [mount for mount in mounts if _folder(mount) in _SYSTEM]
    has_trained = verdict.progress is not None and verdict.progress.last_step is not None
    if not covering or has_trained or verdict.forbids_advice or verdict.scenario not in ("failure", "starting"):
        return
    mount = next((mount for mount in covering if _explains(mount, dossier, verdict)), None)
    if mount is None:
        verdict.notes.append(Phrase("note.mount_covers", mount=covering[0]))
        return
    verdict.cause, verdict.basis, verdict.culprit = "config.mount", "inferred", None
    verdict.summary = Phrase("summary.mount_covers", mount=mount)
    verdict.evidence = distinct([cite_text("mounts", f"{mount.name}: {mount.path}"), *verdict.evidence])
    verdict.next_steps = [Phrase("step.move_mount", mount=mount)]
    verdict.stage = "environment"


def _folder(mount: Mount) -> str:
    return posixpath.normpath(re.sub(r"/+", "/", mount.path.strip()))


def _explains(mount: Mount, dossier: Dossier, verdict: Verdict) -> bool:
    job = dossier.job
    said, folder = " ".join(item.text for item in verdict.evidence), _folder(mount)
    is_named = re.search(rf"(?<![\w/.]){re.escape(folder)}(?![\w.-])", said) is not None
    if verdict.cause in _MISSING_SOFTWARE:
        return (folder in _PROGRAMS or is_named) and not re.search(_OWN_FILE, said)
    if verdict.cause not in _UNEXPLAINED:
        return False
    if verdict.cause != "unknown":
        return is_named
    ended_at_once = job.running_at and job.finished_at and job.finished_at - job.running_at < _START_UP
    could_not_start = any(pod.never_started and pod.phase == "failed" for pod in job.pods)
    # A program that logged anything was there to be run.
    is_silent_start = (could_not_start or bool(job.has_failed and ended_at_once)) and not dossier.digests
    return is_silent_start and (is_named or folder in VITAL_FOLDERS)
