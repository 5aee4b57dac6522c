"""Commands that connect trainsleuth to an AI assistant."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click
import rtoml

from trainsleuth.cli import options
from trainsleuth.cli.output import Output
from trainsleuth.operations.logs import load_matcher
from trainsleuth.operations.skills import install_skills

# Where each client keeps its servers. Claude Code has a command for it.
_CONFIGURATION_FILES = {
    "claude-code": None,
    "claude-desktop": "claude_desktop_config.json",
    "cursor": "~/.cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "codex": "~/.codex/config.toml",
}

_log_dir = options.setting(
    "--log-dir",
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
    multiple=True,
    help="A folder whose files the tools may read. By default the working directory, or with --http none.",
)


@click.command()
@options.account
@options.namespace
@_log_dir
@options.replay
@options.signatures
@options.setting("--allowed-registry", multiple=True, help="An image registry that preflight_check may contact.")
@options.setting("--allowed-workspace", multiple=True, help="Confine the tools to this PAI workspace.")
@options.setting("--allowed-namespace", multiple=True, help="Confine the tools to this Kubernetes namespace.")
@options.setting("--http", is_flag=True, help="Serve many callers over streamable HTTP, at /mcp.")
@options.setting("--host", default="127.0.0.1", show_default=True, help="With --http: the address to listen on.")
# Kubernetes sets TRAINSLEUTH_PORT, to a URL, in the namespace of a Service named trainsleuth.
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    envvar="TRAINSLEUTH_HTTP_PORT",
    show_envvar=True,
)
@options.setting("--allowed-host", multiple=True, help="With --http: a name by which clients reach the server.")
@options.answering
def serve(
    output: Output,
    log_dir: tuple[Path, ...],
    replay: tuple[Path, ...],
    signatures: Path | None,
    allowed_registry: tuple[str, ...],
    allowed_workspace: tuple[str, ...],
    allowed_namespace: tuple[str, ...],
    http: bool,
    host: str,
    port: int,
    allowed_host: tuple[str, ...],
    **defaults: str | None,
) -> None:
    """Run the MCP server, on standard input and output unless --http is given.

    The platform options are the defaults of its tools. With --http, TRAINSLEUTH_HTTP_TOKEN is the bearer token that
    callers must send; any address but the loopback needs it, and --allowed-host.
    """
    from trainsleuth.mcp_server.http import Listener, serve_http
    from trainsleuth.mcp_server.server import build_server
    from trainsleuth.mcp_server.settings import Settings, default_log_folders
    from trainsleuth.model.scope import Scope
    from trainsleuth.platforms.base import Target
    from trainsleuth.platforms.recording import Recording

    settings = Settings(
        language=output.language,
        defaults=Target(**defaults),
        log_folders=log_dir or ([] if http else default_log_folders()),
        replay=[Recording.load(path) for path in replay],
        matcher=load_matcher(signatures),
        registries=allowed_registry,
        scope=Scope(frozenset(allowed_workspace), frozenset(allowed_namespace)),
        is_shared=http,
    )
    if http:
        # Taken out, so that credential plugins and the SiFlow SDK do not inherit it.
        token = os.environ.pop("TRAINSLEUTH_HTTP_TOKEN", "").strip() or None
        serve_http(settings, Listener(host, port, token, allowed_host))
    else:
        build_server(settings).run()


@click.command()
@click.argument("client", type=click.Choice(list(_CONFIGURATION_FILES), case_sensitive=False))
@options.account
@_log_dir
@options.answering
def setup(output: Output, client: str, log_dir: tuple[Path, ...], **defaults: str | None) -> None:
    """Print an MCP client's configuration. The options are passed on to the server."""
    flags = [
        *((name, value) for name, value in sorted(defaults.items()) if value),
        *(("log-dir", each) for each in log_dir),
    ]
    flags += [("lang", output.language)] if output.language != "en" else []
    executable, *arguments = _own_command()
    arguments += ["serve", *(word for name, value in flags for word in (f"--{name}", str(value)))]
    server: dict[str, Any] = {"command": executable, "args": arguments}
    file = _CONFIGURATION_FILES[client]
    if not output.as_json:
        output.remark("cli.setup_file" if file else "cli.setup_run", file=file)
    if client == "claude-code" and not output.as_json:
        click.echo(shlex.join(["claude", "mcp", "add", "--scope", "user", "trainsleuth", "--", executable, *arguments]))
    elif client == "codex" and not output.as_json:
        click.echo(rtoml.dumps({"mcp_servers": {"trainsleuth": server}}), nl=False)
    elif client == "vscode":
        click.echo(json.dumps({"servers": {"trainsleuth": {"type": "stdio", **server}}}, indent=2))
    else:
        click.echo(json.dumps({"mcpServers": {"trainsleuth": server}}, indent=2))


def _own_command() -> list[str]:
    """Absolute, because desktop clients start a server without the user's PATH."""
    script = Path(sys.executable).with_name("trainsleuth")
    return [str(script)] if script.is_file() else [sys.executable, "-m", "trainsleuth"]


@click.group()
def skill() -> None:
    """The agent skills."""


@skill.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@options.answering
def install(output: Output, folder: Path) -> None:
    """Write each skill, with its references, to a folder below DIR, such as ~/.claude/skills."""
    installed = [str(path) for path in install_skills(folder.expanduser())]
    if output.as_json:
        output.data({"installed": installed})
        return
    for path in installed:
        output.remark("cli.installed", path=path)
