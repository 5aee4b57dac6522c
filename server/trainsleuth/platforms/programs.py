"""Runs a program that the user named: bounded in time and output, without a terminal, and never shown."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE


async def run_program(
    command: Sequence[str], variables: Mapping[str, str], *, seconds: float, output_bytes: int
) -> tuple[int | None, bytes | None]:
    """Its exit code and output, which is None when too long. `variables` are added to the environment.

    Raises `TimeoutError`, or else `OSError` or `ValueError` when it cannot be started.
    """
    # Standard input is the MCP transport. A session of its own keeps the program from opening the terminal.
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env={**os.environ, **variables}, start_new_session=True
    )
    try:
        async with asyncio.timeout(seconds):
            output = await _output(process, output_bytes)
    finally:
        await _end(process)
    return process.returncode, output


async def _output(process: asyncio.subprocess.Process, limit: int) -> bytes | None:
    assert process.stdout is not None
    try:
        await process.stdout.readexactly(limit)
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
