"""Finds the job among a file's documents."""

from collections.abc import Iterator

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import Located
from trainsleuth.model.submission import Submission, Task
from trainsleuth.platforms.kubernetes.kinds import kind_of
from trainsleuth.platforms.kubernetes.objects import Reference
from trainsleuth.platforms.manifests import kubernetes
from trainsleuth.platforms.manifests.parsing import parse
from trainsleuth.platforms.manifests.pods import read_task
from trainsleuth.platforms.manifests.sources import SourceText
from trainsleuth.platforms.wire import echo

_MOST_TASKS = 200
_MOST_PODS = 20_000


def read_submission(source: SourceText, name: str | None = None) -> Submission:
    """`name` chooses among several jobs. Other objects, such as a ConfigMap beside the job, are passed over."""
    objects = [each for document in parse(source) for each in _objects(document)]
    jobs = [each for each in objects if _is_rlark_job(each) or kind_of(_reference(each))]
    if not jobs:
        kinds = echo(", ".join(dict.fromkeys(filter(None, (each["kind"].text for each in objects)))))
        raise TrainsleuthError("no_manifest", path=source.name, line=objects[0].line if objects else 1, kinds=kinds)
    chosen = [job for job in jobs if name in (None, job["metadata.name"].text)]
    if len(chosen) != 1:
        choices = ", ".join(f"{echo(job['metadata.name'].text)} ({source.name}:{job.line})" for job in jobs[:5])
        raise TrainsleuthError("which_manifest", path=source.name, count=len(jobs), name=name, choices=choices)
    kind = None if _is_rlark_job(chosen[0]) else kind_of(_reference(chosen[0]))
    submission = kubernetes.read_manifest(chosen[0], kind) if kind else _rlark_job(chosen[0])
    if len(submission.tasks) > _MOST_TASKS or submission.pods > _MOST_PODS:
        line = chosen[0].line
        raise TrainsleuthError("manifest_too_many", path=source.name, line=line, tasks=_MOST_TASKS, pods=_MOST_PODS)
    return submission


def _objects(document: Located) -> Iterator[Located]:
    if members := document.items or document["items"].items:
        yield from (found for each in members for found in _objects(each))
    else:
        yield document


def _reference(document: Located) -> Reference:
    return Reference(apiVersion=document["apiVersion"].text, kind=document["kind"].text)


def _is_rlark_job(document: Located) -> bool:
    """The gateway leaves out the kind and the version."""
    version, kind = document["apiVersion"].text, document["kind"].text
    if version:
        return version.startswith("rlinf.io/") and kind in ("Job", "")
    return kind in ("Job", "") and any(task["role"].is_set for task in document["spec.tasks"].items)


def _rlark_job(document: Located) -> Submission:
    tasks: list[Task] = []
    for index, at in enumerate(document["spec.tasks"].items[: _MOST_TASKS + 1]):
        workload, is_head = at["kubernetes.workload"], at["head"].value is True
        pod, replicas = workload["template.spec"], workload["replicas"].integer
        containers = pod["containers"]
        main = next((each for each in containers.items if each["name"].text == "main"), containers.holding(None))
        scripts = [at["prepareScript"], *([at["runScript"]] if is_head else [])]
        task = read_task(
            at["name"].text or f"tasks[{index}]",
            at,
            1 if replicas is None else max(0, replicas),
            pod,
            main,
            scripts=[script for script in scripts if script.text.strip()],
            first_rank=tasks[-1].ranks.stop if tasks else 0,
            is_head=is_head,
        )
        tasks.append(task)
    return Submission(document, "RLark Job", tasks, is_wrapped=True)
