"""Writes to the test bed's own etcd, for what the API server does not offer or does slowly."""

import json
from base64 import b64decode, b64encode

import httpx

from tests.support.kubernetes.api import stamp, wait_for
from tests.support.kubernetes.kinds import CUSTOM, KINDS

_OPERATIONS_PER_TRANSACTION = 128


class Etcd:
    def __init__(self, url):
        self.http = httpx.Client(base_url=f"{url}/v3/kv", trust_env=False, timeout=120)

    def set_creation_time(self, kind, namespace, name, moment):
        key = _encoded(_prefix(kind, namespace) + name)

        def rewritten():
            [entry] = self._call("range", key=key)["kvs"]
            body = json.loads(b64decode(entry["value"]))
            body["metadata"]["creationTimestamp"] = stamp(moment)
            unchanged = {"key": key, "target": "MOD", "mod_revision": entry["mod_revision"]}
            return self._call("txn", compare=[unchanged], success=[_put(kind, body)]).get("succeeded")

        wait_for(rewritten, "etcd to take the new creation time")

    def store(self, kind, bodies):
        for start in range(0, len(bodies), _OPERATIONS_PER_TRANSACTION):
            self._call(
                "txn", success=[_put(kind, body) for body in bodies[start : start + _OPERATIONS_PER_TRANSACTION]]
            )

    def clear(self, kind, namespace):
        prefix = _prefix(kind, namespace)
        # "0" is the character after "/".
        self._call("deleterange", key=_encoded(prefix), range_end=_encoded(prefix.removesuffix("/") + "0"))

    def _call(self, method, **body):
        return self.http.post(method, json=body).raise_for_status().json()


def _prefix(kind, namespace):
    parts = ("/registry", kind in CUSTOM and KINDS[kind].group, KINDS[kind].plural, namespace)
    return "".join(f"{part}/" for part in parts if part)


def _put(kind, body):
    key = _prefix(kind, body["metadata"].get("namespace")) + body["metadata"]["name"]
    return {"request_put": {"key": _encoded(key), "value": _encoded(json.dumps(body))}}


def _encoded(text):
    return b64encode(text.encode()).decode()
