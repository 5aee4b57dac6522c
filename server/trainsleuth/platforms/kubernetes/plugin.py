"""Runs a kubeconfig's exec plugin: with a time limit, without a terminal, and without showing what it prints."""

import json
from contextlib import suppress
from pathlib import PurePath

from pydantic import Field, ValidationError

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.kubernetes.kubeconfig import Plugin, Server
from trainsleuth.platforms.programs import run_program
from trainsleuth.platforms.wire import Wire, echo

PLUGIN_SECONDS = 20.0
_OUTPUT_BYTES = 2**20


class Issued(Wire):
    token: str | None = Field(None, repr=False)
    clientCertificateData: str | None = Field(None, repr=False)
    clientKeyData: str | None = Field(None, repr=False)


class _ExecCredential(Wire):
    status: Issued


async def run_plugin(plugin: Plugin, server: Server) -> Issued:
    command = echo(PurePath(plugin.command).name)
    if plugin.interactiveMode == "Always":
        raise TrainsleuthError("plugin_interactive", command=command)
    variables = {each.name: each.value for each in plugin.env or []}
    variables["KUBERNETES_EXEC_INFO"] = _request(plugin, server)
    words = [plugin.command, *(plugin.args or [])]
    try:
        code, output = await run_program(words, variables, seconds=PLUGIN_SECONDS, output_bytes=_OUTPUT_BYTES)
    except TimeoutError:
        raise TrainsleuthError("plugin_timeout", command=command, seconds=PLUGIN_SECONDS) from None
    except (OSError, ValueError):
        raise TrainsleuthError("plugin_missing", command=command) from None
    if output is not None and code:
        raise TrainsleuthError("plugin_failed", command=command, code=code)
    with suppress(ValidationError):
        issued = _ExecCredential.model_validate_json(output or b"").status
        if issued.token or issued.clientCertificateData:
            return issued
    raise TrainsleuthError("plugin_output", command=command)


def _request(plugin: Plugin, server: Server) -> str:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provideClusterInfo:
        cluster = server.model_dump(by_alias=True, exclude_defaults=True, exclude={"extensions"})
        for each in server.extensions or []:
            if each.get("name") == "client.authentication.k8s.io/exec":
                cluster["config"] = each.get("extension")
        spec["cluster"] = cluster
    return json.dumps({"apiVersion": plugin.apiVersion, "kind": "ExecCredential", "spec": spec}, default=str)
