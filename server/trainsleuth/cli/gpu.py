"""The command for a GPU node."""

from pathlib import Path
from typing import Any

import click

from trainsleuth.cli import options
from trainsleuth.cli.output import Output
from trainsleuth.model.verdict import Verdict


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--node", help="The node's name. It is also read from the cluster and Prometheus, where they are set up.")
@click.option("--all", "every_node", is_flag=True, help="Inspect every GPU node of the cluster, or a folder for each.")
@options.setting("--gpus", type=int, help="How many GPUs the node has, to notice a missing one.")
@options.setting("--timezone", help="The zone of the node's clock, such as Asia/Shanghai or +08:00.")
@click.option("--job-id", help="The job to name in the ticket.")
@options.setting("--platform", help="pai, kubernetes, siflow, rlark or slurm, for the way to avoid the node.")
@options.setting("--context", help="The kubeconfig context. By default the current one.")
@options.signatures
@options.answering
def gpu(output: Output, **arguments: Any) -> None:
    """Diagnose a GPU node, and plan its isolation and recovery. Nothing is changed.

    PATH is a file, a folder or -, with kernel or Fabric Manager logs, nvidia-smi output, DCGM metrics, alerts, ECS
    events, kubectl output, or the logs of the device plugin or a job, in any mix.
    """
    output.answer(_diagnose(**arguments))


def demo() -> Verdict:
    from importlib.resources import as_file

    from trainsleuth.bundled import BUNDLED

    with as_file(BUNDLED / "demos" / "gpu") as folder:
        return _diagnose(paths=(str(folder),), timezone="+08:00", job_id="research/pytorchjob/llm")


def _diagnose(
    job_id: str | None,
    platform: str | None = None,
    context: str | None = None,
    signatures: Path | None = None,
    **request: Any,
) -> Verdict:
    # Imported late, so that other commands do not wait for the readers and the HTTP client.
    import asyncio

    from trainsleuth.diagnosis.gpu.node import Asker
    from trainsleuth.operations.gpu import GpuRequest, diagnose_gpu_node
    from trainsleuth.operations.logs import load_matcher

    asked = GpuRequest(**request, asker=Asker(job_id, platform, context))
    return asyncio.run(diagnose_gpu_node(asked, matcher=load_matcher(signatures)))
