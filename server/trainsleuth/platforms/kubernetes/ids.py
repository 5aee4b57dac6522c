"""A job's id: `name`, `namespace/name` or `namespace/kind/name`."""

import re
from dataclasses import dataclass, field

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.kubernetes.kinds import KINDS, Kind, kind_named
from trainsleuth.platforms.wire import echo, unwrap
from trainsleuth.redaction import redact

_NAMESPACE = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_ID = re.compile(rf"(?:(?P<namespace>{_NAMESPACE})/)?(?:(?P<kind>[a-z][a-z0-9.-]{{0,62}})/)?(?P<name>{_NAME})")


@dataclass(frozen=True)
class JobId:
    namespace: str | None
    kind: Kind | None
    name: str
    # It was given with spaces or underscores, which tools turn into hyphens when they submit a job.
    was_respelled: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return "/".join(filter(None, (self.namespace, self.kind.words[0] if self.kind else None, self.name)))

    def agrees_with(self, other: "JobId") -> bool:
        """Whether the two differ only in what one of them leaves out."""
        parts = ((self.namespace, other.namespace), (self.kind, other.kind), (self.name, other.name))
        return all(ours == theirs for ours, theirs in parts if ours and theirs)


def has_form(text: str | None) -> bool:
    """Whether no other platform's id looks like this."""
    return "/" in unwrap(text) and _ID.fullmatch(unwrap(text).lower()) is not None


def parse_id(text: str | None) -> JobId | None:
    if not (text := unwrap(text)):
        return None
    spelled = re.sub(r"[ _]+", "-", text.lower())
    # A token pasted by mistake would, once respelled, be sent and echoed as a name.
    if not (parts := _ID.fullmatch(spelled)) or (spelled != text and redact(text) != text):
        raise TrainsleuthError("bad_kubernetes_id", value=echo(text))
    kind = kind_named(parts["kind"]) if parts["kind"] else None
    if parts["kind"] and kind is None:
        choices = ", ".join(each.words[0] for each in KINDS)
        raise TrainsleuthError("unknown_kind", value=echo(parts["kind"]), choices=choices)
    return JobId(parts["namespace"], kind, parts["name"], spelled != text.lower())


def checked_namespace(text: str | None) -> str | None:
    if (namespace := unwrap(text)) and not re.fullmatch(_NAMESPACE, namespace):
        raise TrainsleuthError("bad_namespace", value=echo(namespace))
    return namespace or None
