"""A real Prometheus on loopback, filled with synthetic series.

with running([*gpu_series("team", "llm-worker-0", 3, now), cpu_series("team", "llm-worker-0", 0.5, now)]) as url:
    monkeypatch.setenv("TRAINSLEUTH_PROMETHEUS_ENDPOINT", url)
"""

import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from tests.support.kubernetes.programs import free_ports
from tests.support.programs import require

# The program ends when its input closes, so it cannot outlive a killed test run.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@"'


@dataclass
class Series:
    name: str
    labels: dict
    # Epoch seconds and values, oldest first.
    points: list


def series(name, labels, value, end, minutes=90):
    """A sample a minute, the last at `end`. `value` is a number, or a function of the minutes before `end`."""
    at = value if callable(value) else lambda _: value
    return Series(name, labels, [(int(end.timestamp()) - 60 * ago, at(ago)) for ago in range(minutes, -1, -1)])


def pod_labels(namespace, pod, style="exported"):
    """As the chart leaves them (exported), with honorLabels on (honoured), or from an old exporter (old)."""
    exporter = {"namespace": "gpu-operator", "pod": "dcgm-exporter-x7k2p"}
    return {
        "exported": {**exporter, "exported_namespace": namespace, "exported_pod": pod},
        "honoured": {"namespace": namespace, "pod": pod},
        "old": {**exporter, "pod_namespace": namespace, "pod_name": pod},
    }[style]


def gpu_series(namespace, pod, percent, end, minutes=90, gpus=1, style="exported", **labels):
    labels = {**pod_labels(namespace, pod, style), **labels}
    return [series("DCGM_FI_DEV_GPU_UTIL", {**labels, "gpu": str(gpu)}, percent, end, minutes) for gpu in range(gpus)]


def cpu_series(namespace, pod, cores, end, minutes=90, **labels):
    labels = {"namespace": namespace, "pod": pod, "container": "main", **labels}
    counter = series("container_cpu_usage_seconds_total", labels, cores, end, minutes)
    times, rates = zip(*counter.points, strict=True)
    counter.points = list(zip(times, accumulate(60 * rate for rate in rates), strict=True))
    return counter


@contextmanager
def running(all_series, web_config=None):
    """Yields its address. `web_config` is the text of a file for --web.config.file."""
    prometheus, promtool = require("prometheus"), require("promtool")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data").mkdir()
        (folder / "series.txt").write_text(_openmetrics(all_series), encoding="utf-8")
        (folder / "prometheus.yml").write_text("", encoding="utf-8")
        (folder / "web.yml").write_text(web_config or "", encoding="utf-8")
        if all_series:
            fill = [promtool, "tsdb", "create-blocks-from", "openmetrics", "series.txt", "data"]
            subprocess.run(fill, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        address = f"127.0.0.1:{free_ports(1)[0]}"
        flags = ["--config.file=prometheus.yml", "--web.config.file=web.yml", f"--web.listen-address={address}"]
        flags += ["--storage.tsdb.path=data", "--storage.tsdb.retention.time=50y"]
        command = ["/bin/sh", "-c", _TETHER, "prometheus", prometheus, *flags]
        log = folder / "prometheus.log"
        with (
            log.open("wb") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=output, cwd=folder, start_new_session=True) as run,
        ):
            try:
                _await_ready(run, log)
                yield f"http://{address}"
            finally:
                run.kill()


def _await_ready(process, log):
    deadline = time.monotonic() + 60
    while "Server is ready" not in (said := log.read_text(encoding="utf-8")):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Prometheus did not start:\n{said[-2000:]}")
        time.sleep(0.02)


def _openmetrics(all_series):
    families = defaultdict(list)
    for each in all_series:
        labels = ",".join(f'{label}="{_escaped(value)}"' for label, value in each.labels.items())
        families[each.name] += [f"{each.name}{{{labels}}} {value} {moment}\n" for moment, value in each.points]
    return "".join(line for lines in families.values() for line in lines) + "# EOF\n"


def _escaped(value):
    return str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
