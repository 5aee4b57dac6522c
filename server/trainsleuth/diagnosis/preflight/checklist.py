"""The checks. An id never changes: launch records and scripts name them."""

from collections.abc import Callable
from dataclasses import dataclass

from trainsleuth.diagnosis.preflight import fitting, form, images, nodes, records, scripts, secrets, storage, training
from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.model.preflight import Input


def _always(case: Case) -> bool:
    return True


@dataclass(frozen=True)
class Check:
    id: str
    run: Callable[[Case], Outcomes] = lambda case: iter(())
    needs: tuple[Input, ...] = ()
    # A person's attestation rests on these subjects, and lapses when one of them drifts. None where none is needed.
    attests: tuple[str, ...] | None = None
    # Where this is false, the check needs no further input and no attestation.
    applies: Callable[[Case], bool] = _always


def _mounts(*kinds: str) -> Callable[[Case], bool]:
    return lambda case: bool(storage.mounts_of(case, *kinds))


def _has_devices(case: Case) -> bool:
    return any(task.devices for task in case.job.tasks)


def _has_peers(case: Case) -> bool:
    return case.job.pods > 1


def _drives_robot(case: Case) -> bool:
    return bool(training.robot_signs(case))


_EVERYTHING = (*sorted(records.SUBJECTS), "other")

RLARK_CHECKS = (
    Check("job-name", form.job_name),
    Check("task-roles", form.task_roles),
    Check("task-image", images.task_image),
    Check("node-match", nodes.node_match, ("nodes",)),
    Check("gpu-request", nodes.gpu_request, ("nodes",)),
    Check("mounts-complete", storage.mounts_complete),
    Check("run-script", scripts.run_script),
    Check("rlinf-version", attests=("image",)),
    Check("config-valid", training.config_valid, ("config",), ("config", "image")),
    Check("placement", training.placement, ("config",)),
    Check("image-pullable", images.image_pullable, attests=("image", "nodes")),
    Check("image-tools", attests=("image", "script")),
    Check("selector-cluster", nodes.selector_cluster, ("nodes",)),
    Check("cpu-memory-shm", form.cpu_memory_shm, attests=("nodes", "mounts")),
    Check("devices", nodes.devices, ("nodes",), ("nodes",), _has_devices),
    Check("host-paths", attests=("mounts", "nodes"), applies=_mounts("host")),
    Check("storage-class", storage.storage_class, attests=("mounts", "layout"), applies=_mounts("claim")),
    Check("startup-check", scripts.startup_check, attests=("script",)),
    Check("network", nodes.network, ("nodes", "config"), ("nodes", "layout"), _has_peers),
    Check("robot-safety", records.robot_safety, attests=_EVERYTHING, applies=_drives_robot),
    Check("no-trial-run", attests=()),
    Check("launch-inputs", records.launch_inputs, attests=("image", "config")),
    Check("image-pinned", images.image_pinned),
    Check("launch-config", needs=("config",), attests=("config", "layout", "script")),
    Check("deployment-record", needs=("nodes",), attests=("nodes", "layout", "mounts")),
    Check("records-linked", records.records_linked, attests=_EVERYTHING),
    Check("no-record-links", scripts.no_record_links),
    Check("image-entrypoint", images.image_entrypoint, attests=("image",)),
    Check("image-compatibility", attests=("image", "nodes")),
    Check("working-directory", scripts.working_directory, attests=("script",)),
    Check("no-manual-installs", attests=("image",)),
    Check("head-node", nodes.head_node, ("nodes",)),
    Check("node-fit", nodes.node_fit, ("nodes",), ("nodes",)),
    Check("object-storage", attests=("mounts", "nodes"), applies=_mounts("claim", "shared")),
    Check("persistent-output", storage.persistent_output, ("config",)),
    Check("mount-shadowing", storage.mount_shadowing, attests=("mounts", "image"), applies=_mounts()),
    Check("single-head", form.single_head),
    Check("single-valued-selectors", form.single_valued_selectors),
    Check("record-drift", records.record_drift, ("launch_record",)),
    Check("no-secrets", secrets.no_secrets, attests=("script",)),
    Check("run-config", scripts.run_config, ("config",)),
    Check("first-run-verification", attests=()),
    Check("first-run-record", attests=()),
)

# Nobody attests anything for these, so a manifest alone can be ready.
KUBERNETES_CHECKS = (
    Check("task-image", images.task_image),
    Check("image-pinned", images.image_pinned),
    Check("no-secrets", secrets.no_secrets),
    Check("cpu-memory-shm", form.cpu_memory_shm),
    Check("mounts-complete", storage.mounts_complete),
    Check("mount-shadowing", storage.mount_shadowing),
    Check("persistent-output", storage.persistent_output),
    Check("process-count", fitting.process_count),
    Check("node-fit", fitting.node_fit),
    Check("quota-fit", fitting.quota_fit),
)


def checks_for(case: Case) -> tuple[Check, ...]:
    if case.job.is_wrapped:
        return RLARK_CHECKS
    return KUBERNETES_CHECKS + (() if case.images is None else (Check("image-pullable", images.image_pullable),))
