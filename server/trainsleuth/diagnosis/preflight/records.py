"""The launch manifest and the deployment record: drafts them, and compares them with the Job."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from trainsleuth.diagnosis.preflight import nodes, storage
from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.ranks import spans
from trainsleuth.diagnosis.preflight.shell import is_secret
from trainsleuth.diagnosis.preflight.training import placeholders, robot_signs
from trainsleuth.model.image import ImageReference
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import RECORD_FORMAT, fail, warn
from trainsleuth.model.submission import Mount, Task
from trainsleuth.redaction import REDACTED

# What only a person knows.
_OPEN_FIELDS = {
    "code": ("ref", "patches"),
    "versions": ("dataset", "model", "checkpoint"),
    "expected_logs": ("start", "running", "failure"),
}
# Each compared field of a task: its record, where the Job sets it, and the subject of the attestations that rest on it.
_TASK_FIELDS = {
    "role": ("launch_manifest", "role", "layout"),
    "head": ("launch_manifest", "head", "layout"),
    "replicas": ("launch_manifest", "kubernetes.workload.replicas", "layout"),
    "node_ranks": ("launch_manifest", "name", "layout"),
    "image": ("launch_manifest", "main.image", "image"),
    "digest": ("launch_manifest", "main.image", "image"),
    "resources": ("launch_manifest", "main.resources", "nodes"),
    "env": ("launch_manifest", "main.env", "script"),
    "prepare_script": ("launch_manifest", "prepareScript", "script"),
    "run_script": ("launch_manifest", "runScript", "script"),
    "mounts": ("launch_manifest", "main.volumeMounts", "mounts"),
    "selector": ("deployment_record", "nodeSelector", "nodes"),
    "clusters": ("deployment_record", "nodeSelector", "nodes"),
}
SUBJECTS = frozenset(("layout", "image", "nodes", "script", "mounts", "config"))
_NOT_A_NAME = re.compile(
    r"(?i)[\W\d]?\W*|<.*>|true|false|yes|no|ok|none|null|todo|tbd|pending|n/a|x+|待定|待确认|无|是|否"
)
_RECORDED_NODES = 100


def attester(case: Case, check: str) -> str | None:
    name = case.record["attestations"][check]["attested_by"].text.strip() if case.record else ""
    return None if _NOT_A_NAME.fullmatch(name) else name


def final_config(case: Case) -> dict[str, Any] | None:
    return case.redacted(_numbers_hidden("", case.config.tree.plain)) if case.config else None


def _numbers_hidden(key: str, value: Any) -> Any:
    """A password of digits is read as a number, and only text is redacted."""
    if isinstance(value, dict):
        return {name: _numbers_hidden(name, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_numbers_hidden(key, each) for each in value]
    return REDACTED if type(value) is int and is_secret(key, str(value)) else value


def overrides(case: Case) -> list[str]:
    written = [at.text.partition("=") for at in case.launch.overrides] if case.launch else []
    return [case.redacted(key + sign + (REDACTED if is_secret(key, text) else text)) for key, sign, text in written]


def _fingerprint(value: Any) -> str:
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _task_facts(case: Case, task: Task) -> dict[str, Any]:
    """A fact is None where its source was not read."""
    reference, facts = ImageReference.parse(task.image.text), case.image_of(task)
    values = {
        "role": task.at["role"].text,
        "head": task.is_head,
        "replicas": task.replicas,
        "node_ranks": spans(task.ranks),
        "image": task.image.text,
        "digest": (reference and reference.digest) or (facts and facts.digest),
        "resources": {name: nodes.in_units(name, amount) for name, amount in task.requests.items()},
        "env": task.env,
        "prepare_script": task.at["prepareScript"].text.strip(),
        "run_script": task.at["runScript"].text.strip(),
        "mounts": {mount.path: _described(task, mount) for mount in task.mounts},
        "selector": task.selector,
        "clusters": case.homes(task) if case.inventory else None,
    }
    return dict(case.redacted(values))


def _described(task: Task, mount: Mount) -> str:
    named = storage.storage_class_of(task, mount)
    words = (mount.kind, mount.source.text, named.text if named else "", "read-only" * mount.read_only)
    return " ".join(filter(None, words))


def draft(case: Case, statements: dict[str, object]) -> dict[str, Any]:
    """`statements` words each attestation that this job needs."""
    job, layout, name = case.job, case.layout, case.redacted(case.job.name)
    parts: dict[str, dict[str, Any]] = {"launch_manifest": {}, "deployment_record": {}}
    for task, row in zip(job.tasks, layout.rows() if layout else [None] * len(job.tasks), strict=True):
        facts, own_name = _task_facts(case, task), case.redacted(task.name)
        for part, tasks in parts.items():
            tasks[own_name] = {key: facts[key] for key, (own, _, _) in _TASK_FIELDS.items() if own == part}
        parts["launch_manifest"][own_name]["processes"] = row and case.redacted(row.components)
        parts["deployment_record"][own_name]["nodes"] = case.redacted(_free_by_node(case, task))
    config = final_config(case)
    return {
        "format": RECORD_FORMAT,
        "job": {
            "name": name,
            "file": case.redacted(job.at.file),
            "spec": _fingerprint(case.redacted(job.at["spec"].plain)),
        },
        "launch_manifest": {
            "id": f"{name}-launch",
            "deployment_record": f"{name}-deployment",
            **{section: dict.fromkeys(names) for section, names in _OPEN_FIELDS.items()},
            "outputs": case.redacted(sorted({path for *_, path in storage.outputs(case)})),
            "interfaces": case.redacted(nodes.interfaces(case)),
            "tasks": parts["launch_manifest"],
            "config": {
                "files": case.config and case.redacted(case.config.files),
                "overrides": overrides(case),
                "fingerprint": config and _fingerprint(config),
            },
        },
        "deployment_record": {
            "id": f"{name}-deployment",
            "launch_manifest": f"{name}-launch",
            "domain": case.redacted(job.at["spec.domain"].text),
            "tasks": parts["deployment_record"],
        },
        "attestations": {
            check: {"statement": statement, "attested_by": None, "note": None}
            for check, statement in statements.items()
        },
        "final_config": config,
    }


def _free_by_node(case: Case, task: Task) -> dict[str, dict[str, str]] | None:
    if case.inventory is None:
        return None
    return {
        f"{node.namespace}/{node.name}".lstrip("/"): {
            name: nodes.in_units(name, node.free.get(name, 0)) for name in task.requests
        }
        for node in case.candidates(task).matching[:_RECORDED_NODES]
    }


def drift(case: Case) -> Iterator[tuple[frozenset[str], str, dict[str, Any], Located]]:
    """Each difference from the record: the subjects that it touches, its task, its wording and its place in the Job."""
    record, job = case.record, case.job
    if record is None:
        return
    found = False
    for subject, task, name, then, now, at in _compared(case, record):
        if (
            then.is_set
            and now is not None
            and (difference := _difference(name, *map(case.redacted, (then.plain, now))))
        ):
            found = True
            values = dict(zip(("field", "then", "now"), difference, strict=True))
            yield (
                frozenset([subject]) if subject else SUBJECTS,
                task,
                values | {"record": f"{then.file}:{then.line}"},
                at,
            )
    recorded, spec = record["job.spec"], _fingerprint(case.redacted(job.at["spec"].plain))
    if not found and recorded.text != spec:
        values = {"field": "spec", "then": recorded.text[:19], "now": spec[:19]}
        yield frozenset(["other"]), "", values | {"record": f"{recorded.file}:{recorded.line}"}, job.at["spec"]


def _compared(case: Case, record: Located) -> Iterator[tuple[str, str, str, Located, Any, Located]]:
    job, listed = case.job, record["launch_manifest.tasks"]
    yield "", "", "metadata.name", record["job.name"], job.name, job.at["metadata.name"]
    names = sorted(case.redacted(task.name) for task in job.tasks)
    yield "", "", "tasks", listed.holding(sorted(listed.entries)), names, job.at["spec.tasks"]
    yield "nodes", "", "domain", record["deployment_record.domain"], job.at["spec.domain"].text, job.at["spec.domain"]
    for task in job.tasks:
        facts = _task_facts(case, task)
        for name, (part, place, subject) in _TASK_FIELDS.items():
            then = (record[part]["tasks"].entries.get(case.redacted(task.name)) or record.holding(None))[name]
            at = task.container[place[5:]] if place.startswith("main.") else task.at[place]
            yield subject, task.name, name, then, facts[name], at
    if case.config:
        config, then = final_config(case), record["final_config"]
        if not then.is_set:
            then = record["launch_manifest.config.fingerprint"]
            then = then.with_value(then.text)
        yield "config", "", "config", then, config if then.entries else _fingerprint(config), case.config.tree


def _difference(name: str, then: Any, now: Any) -> tuple[str, str | None, str | None] | None:
    """The first field that differs, with its two values."""
    if isinstance(then, dict) and isinstance(now, dict):
        found = (_difference(f"{name}.{key}", then.get(key), now.get(key)) for key in {**then, **now})
        return next(filter(None, found), None)
    if isinstance(then, str) and isinstance(now, str) and "\n" in then + now:
        lines = zip([*then.split("\n"), ""], [*now.split("\n"), ""], strict=False)
        then, now = next((pair for pair in lines if pair[0] != pair[1]), (then, now))
    # A person who edits the record can leave a number unquoted.
    is_same = then == now or str(then) == str(now)
    return None if is_same else (name, None if then is None else str(then), None if now is None else str(now))


def record_drift(case: Case) -> Outcomes:
    for _, task, values, at in drift(case):
        yield warn("drift", "attestations_lapse", at, task, **values)
    if case.record and case.record["final_config"].is_set and not case.config:
        yield "config"


def records_linked(case: Case) -> Outcomes:
    record = case.record
    if record is None:
        return
    for own, other in (("launch_manifest", "deployment_record"), ("deployment_record", "launch_manifest")):
        cited, actual = record[own][other], record[other]["id"].text
        if not actual or cited.text != actual:
            yield warn("records_unlinked", "unclear_input", cited, own=own, other=other, cited=cited.text, id=actual)
    for check, entry in record["attestations"].entries.items():
        if (entry["attested_by"].text.strip() or entry.text) and not attester(case, check):
            yield warn("attestation_unnamed", "not_counted", entry, check=check)


def launch_inputs(case: Case) -> Outcomes:
    yield from placeholders(case)
    if case.record and attester(case, "launch-inputs"):
        manifest = case.record["launch_manifest"]
        fields = [f"{section}.{name}" for section, names in _OPEN_FIELDS.items() for name in names]
        if blank := [name for name in fields if manifest[name].plain in (None, "", [], {})]:
            yield warn("record_blank", "unclear_input", manifest[blank[0]], fields=blank)


def robot_safety(case: Case) -> Outcomes:
    signs = robot_signs(case)
    if not signs:
        if case.config is None:
            yield "config"
        if case.inventory is None:
            yield "nodes"
    elif not attester(case, "robot-safety") or any(drift(case)):
        at, lapsed = signs[0][0], bool(attester(case, "robot-safety"))
        yield fail(
            "robot_unapproved", "robot_moves", at, signs=list(dict.fromkeys(s for _, s in signs))[:3], lapsed=lapsed
        )
