"""Reads a manifest of one of the Kubernetes kinds as tasks."""

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.located import Located
from trainsleuth.model.submission import Mount, Submission, Task, is_accelerator
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.kinds import Kind, PodSet
from trainsleuth.platforms.kubernetes.objects import JobObject, PodSpec
from trainsleuth.platforms.manifests.pods import command_script, read_task

_TRAINERS = ("pytorch", "node", "trainer", "main", "worker")


def pod_sets(document: Located, kind: Kind) -> list[tuple[PodSet, Located]]:
    """Each role, with its pod's spec as it is written."""
    spec = document["spec"]
    if kind is kinds.POD:
        return [(PodSet("pod", 1, _pod_spec(spec)), spec)]
    if kind is kinds.TRAIN_JOB:
        trainer = spec["trainer"]
        container = trainer.with_value(trainer.entries | {"resources": trainer["resourcesPerNode"]})
        pod = trainer.with_value({"containers": trainer.with_value([container])})
        return [(PodSet("node", trainer["numNodes"].integer or 1, _pod_spec(pod)), pod)]
    replica_specs = spec["pytorchReplicaSpecs"].entries or spec["mpiReplicaSpecs"].entries
    head = spec["rayClusterSpec.headGroupSpec"]
    holders = {
        kinds.JOB: [spec],
        kinds.JOB_SET: [each["template.spec"] for each in spec["replicatedJobs"].items],
        kinds.RAY_JOB: [*([head] if head.is_set else []), *spec["rayClusterSpec.workerGroupSpecs"].items],
        kinds.VOLCANO_JOB: spec["tasks"].items,
    }.get(kind, list(replica_specs.values()))
    sets = kind.pod_sets(JobObject.model_validate(document.plain).spec)
    if not sets or len(sets) != len(holders):
        raise TrainsleuthError("no_pod_template", path=spec.file, line=spec.line, job_kind=kind.resource.kind)
    return [(each, holder["template.spec"]) for each, holder in zip(sets, holders, strict=True)]


def read_manifest(document: Located, kind: Kind) -> Submission:
    spec, sets = document["spec"], pod_sets(document, kind)
    has_launcher = any(each.role == kind.relay for each, _ in sets)
    added = [_volcano_mount(each) for each in spec["volumes"].items if kind is kinds.VOLCANO_JOB]
    tasks: list[Task] = []
    for each, pod in sets:
        container = _trainer(pod["containers"])
        scripts = command_script(container)
        if kind is kinds.RAY_JOB:
            scripts = [spec["entrypoint"]] if each.role == "headgroup" else []
        own = not has_launcher and kind is not kinds.RAY_JOB
        tasks.append(
            read_task(
                each.role,
                pod,
                max(0, each.pods),
                _with_claims(pod, spec),
                container,
                added,
                scripts=scripts,
                runs_own_processes=own,
            )
        )
    per_pod = (spec[key] for key in ("nprocPerNode", "elasticPolicy.nProcPerNode", "trainer.numProcPerNode"))
    return Submission(
        document,
        "Volcano Job" if kind is kinds.VOLCANO_JOB else kind.resource.kind,
        tasks,
        is_gang=_is_gang(spec, kind, sum(task.replicas for task in tasks), tasks),
        has_templates=kind is not kinds.TRAIN_JOB,
        processes_per_pod=next((each for each in per_pod if each.is_set), None),
    )


def _volcano_mount(at: Located) -> Mount:
    """Volcano mounts the job's own `volumes` in every container."""
    claim = at["volumeClaimName"]
    return Mount(at, at["mountPath"].text, claim.text, "claim", claim, read_only=False)


def _with_claims(pod: Located, spec: Located) -> Located:
    """A JobSet declares a volume for each of its claim templates."""
    names = [
        each["metadata.name"] for policy in spec["volumeClaimPolicies"].items for each in policy["templates"].items
    ]
    claims = [at.holding({"name": at.text, "persistentVolumeClaim": {"claimName": at.text}}) for at in names]
    return pod.with_value(pod.entries | {"volumes": pod.with_value([*claims, *pod["volumes"].items])})


def _is_gang(spec: Located, kind: Kind, pods: int, tasks: list[Task]) -> bool:
    if kind is kinds.JOB:
        return any("nnodes" in script.text for task in tasks for script in task.scripts)
    least = spec["minAvailable"].integer
    return kind is not kinds.RAY_JOB and not spec["elasticPolicy"].is_set and (least is None or least >= pods)


def _pod_spec(pod: Located) -> PodSpec:
    return PodSpec.model_validate(pod.plain if pod.entries else {})


def _trainer(containers: Located) -> Located:
    def rank(container: Located) -> tuple[bool, bool]:
        return any(map(is_accelerator, container["resources.limits"].entries)), container["name"].text in _TRAINERS

    return max(containers.items, key=rank, default=containers.holding(None))
