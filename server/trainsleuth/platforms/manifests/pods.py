"""Reads a pod template as a task."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from trainsleuth.model.located import OTHER_VARIABLES, UNKNOWN, Located
from trainsleuth.model.submission import Mount, Task
from trainsleuth.platforms.kubernetes.objects import PodSpec
from trainsleuth.platforms.kubernetes.quantities import amounts, pod_request

_SCRATCH = ("emptyDir", "configMap", "secret", "projected", "downwardAPI", "ephemeral", "image")
_LONGEST_VALUE = 10_000


def read_task(
    name: str,
    at: Located,
    replicas: int,
    pod: Located,
    container: Located,
    added_mounts: Sequence[Mount] = (),
    **more: Any,
) -> Task:
    containers = [*pod["initContainers"].items, *pod["containers"].items]
    volumes = {each["name"].text: each for each in pod["volumes"].items}
    return Task(
        name=name,
        at=at,
        replicas=replicas,
        container=container,
        containers=containers,
        sidecars=[
            *(each for each in pod["initContainers"].items if each["restartPolicy"].text == "Always"),
            *(each for each in pod["containers"].items if each is not container),
        ],
        env=environment(container),
        mounts=[
            *(_mount(each, volumes.get(each["name"].text)) for each in container["volumeMounts"].items),
            *added_mounts,
        ],
        undeclared=[
            _mount(at, None)
            for each in containers
            for at in each["volumeMounts"].items
            if at["name"].text not in volumes
        ],
        requests=pod_request(PodSpec.model_validate(pod.plain if pod.entries else {})),
        bad_amounts=[found for each in containers for found in _bad_amounts(each)],
        over_limit=_over_limit(container["resources"]),
        selector=at["nodeSelector"].texts,
        shares_host_memory=pod["hostIPC"].value is True,
        **more,
    )


def environment(container: Located) -> dict[str, str]:
    has_others = any(each["configMapRef"].is_set for each in container["envFrom"].items)
    env = {OTHER_VARIABLES: UNKNOWN} if has_others else {}
    for each in container["env"].items:
        env[each["name"].text] = UNKNOWN if each["valueFrom"].is_set else _expanded(each["value"].text, env)
    return env


def command_script(container: Located) -> list[Located]:
    """A container's command as shell text: the script that it hands to a shell, or else its words."""
    words, env = [*container["command"].items, *container["args"].items], environment(container)
    for index, word in enumerate(words[1:-1], 1):
        if re.fullmatch(r"(?:.*/)?(?:ba|z|da)?sh", words[0].text) and re.fullmatch(r"-[a-z]*c[a-z]*", word.text):
            return [words[index + 1].with_value(_expanded(words[index + 1].text, env))]
    # Each word keeps its line, so that a finding points at the flag.
    first = min((word.line for word in words), default=0)
    text, line = "", first
    for word in words:
        quoted = shlex.quote(re.sub(r"\$\(\w+\)", UNKNOWN, _expanded(word.text, env)).replace("\n", " "))
        text, line = text + " " + "\\\n" * max(0, word.line - line) + quoted, max(line, word.line)
    return [Located(text, container.file, first, first)] if words else []


def _expanded(text: str, env: dict[str, str]) -> str:
    """As the kubelet does it, which leaves an unknown `$(NAME)` alone."""
    references = re.findall(r"\$\((\w+)\)", text)
    if sum(len(env.get(name, "")) for name in references) > _LONGEST_VALUE:
        return UNKNOWN
    return re.sub(r"\$\((\w+)\)", lambda found: env.get(found[1], found[0]), text)


def _mount(at: Located, volume: Located | None) -> Mount:
    declared = volume or at.holding(None)
    sources = [key for key, each in declared.entries.items() if key != "name" and each.is_set]
    source, kind = declared, "shared"
    if volume is None:
        kind = "missing"
    elif "hostPath" in declared.entries:
        source, kind = declared["hostPath.path"], "host"
    elif "persistentVolumeClaim" in declared.entries:
        source, kind = declared["persistentVolumeClaim.claimName"], "claim"
    elif not sources or sources[0] in _SCRATCH:
        kind = "memory" if declared["emptyDir.medium"].text == "Memory" else "scratch"
    read_only = any(each["readOnly"].value is True for each in (at, *declared.entries.values()))
    return Mount(at, at["mountPath"].text, at["name"].text, kind, source, read_only)  # type: ignore[arg-type]


def _bad_amounts(container: Located) -> Iterator[tuple[str, Located]]:
    for part in ("requests", "limits"):
        written = container["resources"][part]
        readable = amounts(written.texts)
        yield from ((name, each) for name, each in written.entries.items() if name not in readable)


def _over_limit(resources: Located) -> list[str]:
    """A device cannot be overcommitted, so its request has to equal its limit."""
    limits = amounts(resources["limits"].texts)
    return [
        name
        for name, asked in amounts(resources["requests"].texts).items()
        if (asked != limits.get(name) if "/" in name else asked > limits.get(name, asked))
    ]
