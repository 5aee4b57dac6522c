"""Commands that connect trainsleuth to an AI assistant."""

import json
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
    help="A folder whose logs diagnose_logs may read. By default the working directory.",
)


@click.command()
@options.account
@options.namespace
@_log_dir
@options.replay
@options.signatures
@options.answering
def serve(
    output: Output, log_dir: tuple[Path, ...], replay: tuple[Path, ...], signatures: Path | None, **defaults: str | None
) -> None:
    """Run the MCP server on standard input and output. The options are the defaults of its tools."""
    from trainsleuth.mcp_server.server import build_server
    from trainsleuth.mcp_server.settings import Settings, default_log_folders
    from trainsleuth.platforms.base import Target
    from trainsleuth.platforms.recording import Recording

    settings = Settings(
        language=output.language,
        defaults=Target(**defaults),
        log_folders=log_dir or default_log_folders(),
        replay=[Recording.load(path) for path in replay],
        matcher=load_matcher(signatures),
    )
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
