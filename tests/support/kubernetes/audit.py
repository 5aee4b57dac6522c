"""The API server's audit log."""

import json
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

# The test bed, the scheduler and the controllers all act as this user.
UNLOGGED_USER = "test-bed"

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "None", "users": [UNLOGGED_USER, "system:apiserver"]}, {"level": "Metadata"}],
}


@dataclass
class Request:
    verb: str
    # Such as "pods" or "pods/log"; None for discovery.
    resource: str | None
    path: str
    query: dict
    user_agent: str
    # None until the server has logged its reply, which is a moment after it sends it.
    status: int | None


def read(path, user_name):
    # What follows the last line break is still being written.
    entries = map(json.loads, path.read_bytes().split(b"\n")[:-1])
    latest = {entry["auditID"]: entry for entry in entries if entry["user"].get("username") == user_name}
    return [_request(entry) for entry in latest.values()]


def _request(entry):
    target = entry.get("objectRef", {})
    address = urlsplit(entry["requestURI"])
    return Request(
        verb=entry["verb"],
        resource="/".join(target[key] for key in ("resource", "subresource") if key in target) or None,
        path=address.path,
        query=dict(parse_qsl(address.query)),
        user_agent=entry.get("userAgent", ""),
        status=entry.get("responseStatus", {}).get("code"),
    )
