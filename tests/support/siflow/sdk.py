"""A small fake of the vendor's `siflow` package. It makes no request."""

import json
import sys
from pathlib import Path

_PACKAGE = """
import json, os, sys, time
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent
print("a notice that is no part of the log")


class Tasks:
    def query_logs(self, uuid, *, limit, sort_order):
        with open(HERE / "calls", "a") as calls:
            print(uuid, self.place, limit, sort_order, os.getpid(), file=calls)
        {before}
        lines = json.loads((HERE / "lines.json").read_text())[-limit:]
        return SimpleNamespace(logs=[SimpleNamespace(content=line) for line in lines])


class SiFlow:
    def __init__(self, *, region, cluster):
        assert os.environ["SIFLOW_ACCESS_KEY_SECRET"]
        self.tasks = Tasks()
        self.tasks.place = region + "/" + cluster

{after}
"""


class FakeSdk:
    def __init__(self, folder: Path, monkeypatch):
        self.package = folder / "siflow"
        self.package.mkdir(parents=True)
        monkeypatch.setenv("PYTHONPATH", str(folder))
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        monkeypatch.setenv("TRAINSLEUTH_SIFLOW_PYTHON", sys.executable)
        self.install()

    def install(self, lines=(), *, before="", after=""):
        """`before` is a statement to run in `query_logs`, and `after` one to run on import."""
        (self.package / "__init__.py").write_text(_PACKAGE.format(before=before, after=after), encoding="utf-8")
        (self.package / "lines.json").write_text(json.dumps(list(lines)), encoding="utf-8")

    @property
    def calls(self):
        path = self.package / "calls"
        return [line.split() for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []
