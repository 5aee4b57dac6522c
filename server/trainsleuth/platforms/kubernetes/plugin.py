"""Runs a kubeconfig's exec plugin: with a time limit, without a terminal, and without showing what it prints."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import PurePath
from subprocess import DEVNULL, PIPE

from pydantic import Field, ValidationError

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.kubernetes.kubeconfig import Plugin, Server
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
    try:
        # Standard input is the MCP transport. A session of its own keeps the plugin from opening the terminal.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or [],
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=DEVNULL,
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": _request(plugin, server)},
            start_new_session=True,
        )
    except (OSError, ValueError):
        raise TrainsleuthError("plugin_missing", command=command) from None
    try:
        async with asyncio.timeout(PLUGIN_SECONDS):
            output = await _output(process)
    except TimeoutError:
        raise TrainsleuthError("plugin_timeout", command=command, seconds=PLUGIN_SECONDS) from None
    finally:
        await _end(process)
    if output is not None and process.returncode:
        raise TrainsleuthError("plugin_failed", command=command, code=process.returncode)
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


async def _output(process: asyncio.subprocess.Process) -> bytes | None:
    """None when it is too long to be a credential."""
    assert process.stdout is not None
    try:
        await process.stdout.readexactly(_OUTPUT_BYTES)
    except asyncio.IncompleteReadError as ended:
        await process.wait()
        return ended.partial
    return None


async def _end(process: asyncio.subprocess.Process) -> None:
    """Ends its children too, since they hold the pipe open."""
    assert process.stdout is not None
    if process.returncode is not None and process.stdout.at_eof():
        return
    with suppress(ProcessLookupError):
        if os.name == "posix":
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    with suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), 1)
