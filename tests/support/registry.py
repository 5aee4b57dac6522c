"""A real registry (Debian's docker-registry) on loopback, with synthetic images.

with running_registry(tmp_path) as registry:
    image = registry.push("team/rlinf", "v1", architectures=("amd64", "arm64"), entrypoint=["/init"])
    image.name, image.digest
"""

import hashlib
import json
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from tests.support.programs import require

_TYPES = {
    "oci": (
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.oci.image.config.v1+json",
        "application/vnd.oci.image.layer.v1.tar+gzip",
    ),
    "docker": (
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.container.image.v1+json",
        "application/vnd.docker.image.rootfs.diff.tar.gzip",
    ),
}
PATH = "/opt/venv/bin:/usr/bin:/bin"


@dataclass
class Image:
    name: str
    digest: str


def _descriptor(media_type, content):
    return {"mediaType": media_type, "size": len(content), "digest": f"sha256:{hashlib.sha256(content).hexdigest()}"}


class Registry:
    def __init__(self, host, client):
        self.host = host
        self._client = client

    def push(self, repository, tag, *, architectures=("amd64",), flavour="oci", entrypoint=None, workdir="", env=()):
        """Several architectures make an index. "unknown" stands for a build attestation, as BuildKit lists it."""
        index_type, manifest_type, config_type, layer_type = _TYPES[flavour]
        defaults = {"Env": [f"PATH={PATH}", *env], "Entrypoint": entrypoint, "Cmd": ["bash"], "WorkingDir": workdir}
        entries = []
        for architecture in architectures:
            platform = {"architecture": architecture, "os": "unknown" if architecture == "unknown" else "linux"}
            config = self._blob(repository, config_type, json.dumps(platform | {"config": defaults}).encode())
            body = {"config": config, "layers": [self._blob(repository, layer_type, b"layer")]}
            entry = self._manifest(repository, tag if len(architectures) == 1 else None, manifest_type, body)
            entries.append(entry | {"platform": platform})
        top = entries[0] if len(entries) == 1 else self._manifest(repository, tag, index_type, {"manifests": entries})
        return Image(f"{self.host}/{repository}:{tag}", top["digest"])

    def _blob(self, repository, media_type, content):
        descriptor = _descriptor(media_type, content)
        upload = self._client.post(f"/v2/{repository}/blobs/uploads/").raise_for_status().headers["location"]
        self._client.put(f"{upload}&digest={descriptor['digest']}", content=content).raise_for_status()
        return descriptor

    def _manifest(self, repository, tag, media_type, body):
        content = json.dumps({"schemaVersion": 2, "mediaType": media_type} | body).encode()
        descriptor = _descriptor(media_type, content)
        path = f"/v2/{repository}/manifests/{tag or descriptor['digest']}"
        self._client.put(path, content=content, headers={"content-type": media_type}).raise_for_status()
        return descriptor


@contextmanager
def running_registry(folder, **sections):
    """`sections` are added to its configuration, such as `auth`. Registries of one folder share their images."""
    program = require("docker-registry")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(folder / "images")}}
    config = folder / f"registry-{host.partition(':')[2]}.json"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": host}} | sections), "utf-8")
    process = subprocess.Popen([program, "serve", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        with httpx.Client(base_url=f"http://{host}", trust_env=False, timeout=30) as client:
            _wait_for(client, process)
            yield Registry(host, client)
    finally:
        process.kill()
        process.wait()


def _wait_for(client, process):
    deadline = time.monotonic() + 30
    while True:
        try:
            client.get("/v2/")
            return
        except httpx.ConnectError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
