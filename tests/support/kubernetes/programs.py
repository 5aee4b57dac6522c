"""Finds and runs the control plane's programs."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

INSTALLATION = Path(__file__).parents[3] / ".control-plane"

# The program gets a process group of its own, which ends when its input closes: so it cannot outlive a killed test run.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@"'


def why_missing():
    """Why no control plane can be started here, or None if one can."""
    if (INSTALLATION / "installed").exists():
        return None
    note = INSTALLATION.with_name(f"{INSTALLATION.name}.missing")
    if note.exists():
        return note.read_text(encoding="utf-8").strip()
    return "No Kubernetes control plane: `make test` installs it."


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Programs:
    """Programs that keep their output, and whatever else they write, in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        self._running = {}

    @contextmanager
    def running(self, name, flags):
        command = ["/bin/sh", "-c", _TETHER, name, INSTALLATION / "bin" / name]
        command += [f"--{flag}={value}" for flag, value in flags.items()]
        with (
            (self._folder / f"{name}.log").open("wb") as log,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env={"HOME": str(self._folder)},
                start_new_session=True,
            ) as process,
        ):
            self._running[name] = process
            try:
                yield
            finally:
                process.kill()

    def check(self):
        """Raises if a program has ended, quoting its last words."""
        for name, process in self._running.items():
            if process.poll() is not None:
                output = (self._folder / f"{name}.log").read_text(encoding="utf-8", errors="replace")
                raise RuntimeError(f"{name} ended with status {process.returncode}:\n{output[-2000:]}")
