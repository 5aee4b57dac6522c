"""The test bed's own client of the API server, and waiting for what controllers do."""

import time
from datetime import UTC, datetime

import httpx

from tests.support.kubernetes.kinds import path_of

DEADLINE_SECONDS = 60


def wait_for(probe, what, seconds=DEADLINE_SECONDS):
    """Returns the first true value of `probe()`, or raises TimeoutError naming `what`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return value


def stamp(moment=None):
    """A time as the API writes it; the present by default."""
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(kind, status=True, reason=None, message=None, at=None):
    """An entry of `status.conditions`; `status` is True, False or "Unknown"."""
    entry = {"type": kind, "status": str(status), "lastTransitionTime": stamp(at), "reason": reason, "message": message}
    return {key: value for key, value in entry.items() if value is not None}


def merged(base, changes):
    """`base` with `changes` laid over it, table by table."""
    result = dict(base)
    for key, value in (changes or {}).items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result


class RefusedError(Exception):
    """The API server refused a request of the test bed or of kubectl."""


class Api:
    """Acts as an administrator whom the audit log leaves out."""

    def __init__(self, url, trust, token):
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=url, verify=trust, headers=headers, trust_env=False, timeout=120)

    def send(self, method, path, body=None, **options):
        reply = self.http.request(method, path, json=body, **options)
        if reply.is_error:
            raise RefusedError(reply.text if reply.status_code == 404 else reply.json()["message"])
        return reply.json()

    def find(self, path):
        """The object at `path`, or None."""
        reply = self.http.get(path)
        return None if reply.status_code == 404 else reply.raise_for_status().json()

    def list(self, kind, namespace=None, **query):
        return self.send("GET", path_of(kind, namespace), params=query)["items"]

    def patch(self, path, changes, style="merge"):
        return self.send("PATCH", path, changes, headers={"Content-Type": f"application/{style}-patch+json"})

    def delete(self, path, **query):
        """Deletes an object or a collection, unless it is gone already."""
        reply = self.http.delete(path, params={"propagationPolicy": "Background", **query})
        if reply.status_code != 404:
            reply.raise_for_status()
