"""Checks on the images: their names, and what their registry says."""

from collections.abc import Iterator

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.form import is_runnable
from trainsleuth.model.image import ImageReference
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import fail, warn
from trainsleuth.model.submission import Submission, Task

# Entry points that set nothing up, so that nothing is lost when they are replaced.
_IDLE_ENTRYPOINTS = ("bash", "sh", "tini", "dumb-init", "python", "python3", "sleep")


def named_images(job: Submission) -> Iterator[tuple[Task, Located, ImageReference]]:
    for task in job.tasks:
        for container in task.containers:
            if reference := ImageReference.parse(container["image"].text):
                yield task, container["image"], reference


def task_image(case: Case) -> Outcomes:
    job = case.job
    for task in (each for each in job.tasks if not job.is_wrapped or is_runnable(each)):
        if job.is_wrapped and not task.container.is_set:
            names = [each["name"].text for each in task.containers]
            yield fail("no_main", "no_wrapper", task.container, task.name, names=names)
        for image in (container["image"] for container in task.containers or [task.container] * (not job.is_wrapped)):
            if not image.is_set and not job.has_templates:
                yield "runtime"
            elif not ImageReference.parse(image.text):
                yield fail("image_invalid", "cannot_pull", image, task.name, image=image.text)


def image_pinned(case: Case) -> Outcomes:
    for task, at, reference in named_images(case.job):
        if not reference.digest:
            facts = (case.images or {}).get(at.text)
            digest = facts.digest if facts else None
            yield warn("image_unpinned", "image_drifts", at, task.name, image=at.text, digest=digest)
    if not case.job.has_templates and not any(named_images(case.job)):
        yield "runtime"


def image_pullable(case: Case) -> Outcomes:
    if not any(named_images(case.job)):
        yield "image"
    for task, at, _ in named_images(case.job):
        facts = (case.images or {}).get(at.text)
        if facts and facts.outcome == "not_found":
            yield fail("image_missing", "cannot_pull", at, task.name, image=at.text)
        elif not facts or facts.outcome != "found":
            yield "registry"
        elif facts.architectures:
            needed = {node.architecture for node in case.candidates(task).reachable if node.architecture}
            needed = needed or set(filter(None, [task.selector.get("kubernetes.io/arch")]))
            if foreign := sorted(needed.difference(facts.architectures)):
                report = fail if len(foreign) == len(needed) else warn
                yield report("architecture", "exec_format", at, task.name, built=facts.architectures, nodes=foreign)


def image_entrypoint(case: Case) -> Outcomes:
    for task in (each for each in case.job.tasks if each.container.is_set):
        facts = case.image_of(task)
        if not facts or not facts.config:
            yield "image" if facts and facts.outcome == "not_found" else "registry"
        elif any(_sets_up(word) for word in facts.config.entrypoint):
            entrypoint = " ".join(facts.config.entrypoint)
            yield warn("entrypoint", "entrypoint_skipped", task.image, task.name, entrypoint=entrypoint)
        if task.container["command"].items:
            yield warn("command_replaced", "never_runs", task.container["command"], task.name)


def _sets_up(word: str) -> bool:
    return not word.startswith("-") and word.rpartition("/")[2] not in _IDLE_ENTRYPOINTS


def images_differ(case: Case) -> bool:
    return len({task.image.text for task in case.job.tasks}) > 1
