"""Checks a job before it is submitted. Nothing that the job names is imported, run or created."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainsleuth import limits
from trainsleuth.diagnosis.preflight.case import Case
from trainsleuth.diagnosis.preflight.excerpt import excerpt
from trainsleuth.diagnosis.preflight.images import named_images
from trainsleuth.diagnosis.preflight.judging import draft_record, judge
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Language, Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.preflight import PreflightResult
from trainsleuth.model.scope import Scope
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.kubernetes.documents import parse_documents
from trainsleuth.platforms.manifests import records
from trainsleuth.platforms.manifests.fit import read_fit
from trainsleuth.platforms.manifests.sources import SourceText, read_source
from trainsleuth.platforms.manifests.submissions import read_submission
from trainsleuth.reports.preflight import record_text, show_config, with_record


@dataclass(frozen=True)
class Request:
    """Each file is a path, or its text."""

    job: str
    config: str | None = None
    nodes: str | None = None
    launch_record: str | None = None
    # Which job, of several in the file.
    name: str | None = None
    registry: bool = False
    context: str | None = None
    namespace: str | None = None
    show_config: bool = False


@dataclass(frozen=True)
class Access:
    """What may be read. None is no limit, which is for the user's own shell."""

    folders: Sequence[Path] | None = None
    registries: Collection[str] | None = None
    scope: Scope = field(default_factory=Scope)
    # A server that replays recordings reads no cluster.
    is_offline: bool = False


@dataclass(frozen=True)
class Preflight:
    result: PreflightResult
    case: Case

    def write_record(self, path: Path, language: Language) -> None:
        records.write_record(path, record_text(self._draft(), language))

    def with_record(self, language: Language) -> PreflightResult:
        return with_record(self.result, self._draft(), language)

    def _draft(self) -> dict[str, Any]:
        if not self.case.job.is_wrapped:
            raise TrainsleuthError("rlark_only", option="launch_record", job_kind=self.case.job.kind)
        return draft_record(self.case)


async def check_job(request: Request, access: Access) -> Preflight:
    def source(given: str, label: str) -> SourceText:
        return read_source(given, access.folders, label)

    def read_files() -> tuple[Case, SourceText | None, SourceText | None]:
        case = Case(read_submission(source(request.job, "job.yaml"), request.name))
        for option in ("config", "launch_record"):
            if getattr(request, option) and not case.job.is_wrapped:
                raise TrainsleuthError("rlark_only", option=option, job_kind=case.job.kind)
        if request.launch_record:
            case.record = records.read_record(source(request.launch_record, "launch-record.yaml"))
        config = source(request.config, "config.yaml") if request.config else None
        return case, config, source(request.nodes, "nodes.yaml") if request.nodes else None

    case, config, nodes = await asyncio.to_thread(read_files)
    gaps: list[Gap] = []
    if request.registry:
        from trainsleuth.platforms.registry.lookup import look_up_images

        names = sorted({at.text for _, at, _ in named_images(case.job)})
        case.images = await look_up_images(names, allowed_hosts=access.registries)
    try:
        async with asyncio.timeout(limits.DEADLINE_SECONDS / 2):
            await (_add_inventory if case.job.is_wrapped else _add_fit)(case, nodes, request, access, gaps)
    except TimeoutError:
        gaps.append(TrainsleuthError("cluster_slow").as_gap("node"))
    result = await asyncio.to_thread(_judged, case, config, request, access)
    result.notes += [Phrase("preflight.unread", reason=gap.reason) for gap in gaps[:4]]
    return Preflight(result, case)


async def _add_inventory(
    case: Case, nodes: SourceText | None, request: Request, access: Access, gaps: list[Gap]
) -> None:
    if nodes:
        from trainsleuth.platforms.rlark.inventory import inventory_from

        documents = await asyncio.to_thread(parse_documents, nodes.text, nodes.name)
        case.inventory = await asyncio.to_thread(inventory_from, documents, nodes.name)
        return
    from trainsleuth.platforms.rlark.opening import is_configured, read_gateway_inventory

    # RLark's nodes are in no workspace or namespace that a scope can name.
    if is_configured() and not (access.is_offline or access.scope.is_confined):
        try:
            case.inventory = await read_gateway_inventory()
            gaps += case.inventory.gaps
        except TrainsleuthError as error:
            gaps.append(error.as_gap("node"))


async def _add_fit(case: Case, nodes: SourceText | None, request: Request, access: Access, gaps: list[Gap]) -> None:
    """A live cluster is read only when the caller names its context: the current one can be any cluster."""
    from trainsleuth.platforms.kubernetes.platform import KubernetesPlatform
    from trainsleuth.platforms.kubernetes.saved import SavedCluster

    namespace = case.job.at["metadata.namespace"].text or request.namespace
    if nodes:
        cluster = await asyncio.to_thread(lambda: SavedCluster(parse_documents(nodes.text, nodes.name)))
        # Saved objects are read without waiting, which would hold up the server's other calls.
        case.fit = await asyncio.to_thread(asyncio.run, read_fit(cluster, case.job, namespace or "default", gaps))
        if case.fit.nodes is None and not case.fit.quotas:
            raise TrainsleuthError("no_nodes_saved", path=nodes.name)
    elif request.context and not access.is_offline:
        from trainsleuth.platforms.confinement import refusal
        from trainsleuth.platforms.connect import connect

        target = Target(platform="kubernetes", context=request.context, namespace=namespace)
        async with connect(target) as platform:
            assert isinstance(platform, KubernetesPlatform)
            if not access.scope.admits(namespace=platform.namespace):
                raise refusal("outside_scope", access.scope)
            case.fit = await read_fit(platform.cluster, case.job, platform.namespace, gaps)


def _judged(case: Case, config: SourceText | None, request: Request, access: Access) -> PreflightResult:
    if config:
        # Hydra's and OmegaConf's grammars take longer to import than everything else takes to run.
        from trainsleuth.platforms.manifests.composition import compose

        overrides, env, folder = (
            (each.overrides, each.env, each.config_dir) if (each := case.launch) else ([], {}, None)
        )
        case.config = compose(config, overrides, env, access.folders, folder)
    result = judge(case)
    if result.final_config is not None:
        show_config(result, excerpt(result.final_config, result.overrides), in_full=request.show_config)
    return result
