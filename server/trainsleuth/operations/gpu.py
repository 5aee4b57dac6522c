"""Diagnoses a GPU node, or all of a cluster's, from files, pasted text, the cluster and Prometheus in any mix."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from trainsleuth import limits
from trainsleuth.catalog.matcher import Matcher
from trainsleuth.diagnosis.files import diagnose_files
from trainsleuth.diagnosis.gpu import grouping
from trainsleuth.diagnosis.gpu.cards import MOST_CARDS
from trainsleuth.diagnosis.gpu.examination import examine
from trainsleuth.diagnosis.gpu.inspection import inspection_verdict
from trainsleuth.diagnosis.gpu.node import Asker, node_verdict
from trainsleuth.diagnosis.gpu.program import program_capture
from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.scanner import digest_log
from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.gpu_evidence import Capture, NodeEvidence
from trainsleuth.model.scope import Scope
from trainsleuth.model.verdict import Verdict
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.gpu import cluster as clusters
from trainsleuth.platforms.gpu.clock import Clock, parse_zone
from trainsleuth.platforms.gpu.files import read_files
from trainsleuth.platforms.gpu.live import LiveNodes
from trainsleuth.platforms.gpu.recognition import ProgramLog, Reception
from trainsleuth.platforms.kubernetes import opening
from trainsleuth.platforms.prometheus.client import Prometheus
from trainsleuth.platforms.wire import echo, unwrap

_KUBERNETES_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_PLATFORMS = ("pai", "kubernetes", "siflow", "rlark", "slurm")
_LISTED_GAPS = 12


@dataclass(frozen=True)
class GpuRequest:
    paths: Sequence[str] = ()
    text: str | None = None
    node: str | None = None
    every_node: bool = False
    # How many cards the node has, and the zone of its clock.
    gpus: int | None = None
    timezone: str | None = None
    asker: Asker = field(default_factory=Asker)


async def diagnose_gpu_node(
    request: GpuRequest,
    *,
    matcher: Matcher,
    allowed: Sequence[Path] | None = None,
    scope: Scope | None = None,
    may_connect: bool = True,
    now: datetime | None = None,
    deadline_seconds: float = limits.DEADLINE_SECONDS,
) -> Verdict:
    """Raises `TrainsleuthError` when there is nothing at all to go on. Any other failure is a gap in the verdict."""
    request = _checked(request)
    reception = Reception(Clock(now or datetime.now(UTC), parse_zone(request.timezone)), matcher, scope or Scope())
    await asyncio.to_thread(_receive, request, reception, allowed)
    has_input = bool(request.paths or request.text)
    if has_input and not reception.captures:
        raise reception.problems[0]
    gaps: list[Gap] = []
    # A server that replays recordings, or that is confined to another platform, reads no cluster.
    may_connect = may_connect and (not reception.scope.is_confined or bool(reception.scope.namespaces))
    if not has_input and not may_connect:
        raise TrainsleuthError("gpu_no_cluster_here")
    if not has_input or (request.node and may_connect):
        await _read_live(request, reception, gaps, deadline_seconds)
    gaps = [each.as_gap(str(each.details["path"])) for each in reception.problems] + gaps
    return await asyncio.to_thread(_conclude, request, reception, gaps[:_LISTED_GAPS], has_input)


def _checked(request: GpuRequest) -> GpuRequest:
    node = unwrap(request.node).removeprefix("node/") or None
    request = replace(request, node=node, text=request.text if request.text and request.text.strip() else None)
    if node and request.every_node:
        raise TrainsleuthError("gpu_node_and_all")
    if not (request.paths or request.text or node or request.every_node):
        raise TrainsleuthError("gpu_nothing_given")
    if node and not (grouping.is_name(node) if request.paths or request.text else _KUBERNETES_NAME.fullmatch(node)):
        raise TrainsleuthError("gpu_bad_node_name", value=echo(node))
    if (platform := request.asker.platform) and platform.lower() not in _PLATFORMS:
        raise TrainsleuthError("unknown_platform", platform=echo(platform), choices=", ".join(_PLATFORMS))
    if request.gpus is not None and not 0 < request.gpus <= MOST_CARDS:
        raise TrainsleuthError("gpu_bad_count", limit=MOST_CARDS)
    if len(request.text or "") > limits.PASTED_LOG_CHARS:
        raise TrainsleuthError("text_too_long", limit=limits.PASTED_LOG_CHARS)
    return request


def _receive(request: GpuRequest, reception: Reception, allowed: Sequence[Path] | None) -> None:
    for name, text in read_files(request.paths, allowed, reception.problems):
        reception.add(name, text)
        _weigh_programs(reception)
    if request.text:
        reception.add("text", request.text)
        _weigh_programs(reception)
    if reception.objects:
        # It never waits, so on the caller's loop it would hold up every other request.
        asyncio.run(clusters.read_saved(reception))


def _weigh_programs(reception: Reception) -> None:
    """Each log is weighed alone: the question is what it shows of the node, not which rank began it."""
    for log in reception.programs:
        if capture := _program_capture(log, reception.matcher):
            reception.captures.append(capture)
        else:
            reception.problems.append(TrainsleuthError("gpu_unrecognised", path=log.source))
    reception.programs.clear()


def _program_capture(log: ProgramLog, matcher: Matcher) -> Capture | None:
    digests: list[Digest] = digest_log(Source(log.source), [log.text], matcher)
    capture = program_capture(diagnose_files(digests, []), log.source, log.ended_at)
    capture.node = log.node
    for message in capture.messages if log.ended_at else ():
        # Counted from the start of a tail, a line's number would mislead.
        message.line = None
    return capture if log.is_certain or capture.messages else None


async def _read_live(request: GpuRequest, reception: Reception, gaps: list[Gap], seconds: float) -> None:
    """Beside files, the cluster and Prometheus only add to them, and need not be set up."""
    is_optional, prometheus = bool(reception.captures), Prometheus()
    has_cluster = bool(request.asker.context) or opening.is_configured()
    if not (is_optional or has_cluster or prometheus.available):
        raise TrainsleuthError("gpu_no_source")
    platform = await opening.open_live(Target(context=request.asker.context), reception.clock.now, None)
    is_wanted = has_cluster or not is_optional
    live = LiveNodes(
        platform.cluster if is_wanted and _KUBERNETES_NAME.fullmatch(request.node or "all") else None,
        prometheus if prometheus.available or not is_optional else None,
        reception,
        gaps,
    )
    try:
        await live.read(request.node, seconds)
    finally:
        await platform.close()
        await prometheus.close()
    await asyncio.to_thread(_weigh_programs, reception)
    if live.failures and not reception.captures:
        raise live.failures[0]


def _conclude(request: GpuRequest, reception: Reception, gaps: list[Gap], has_input: bool) -> Verdict:
    captures = reception.captures
    if request.node:
        nodes = [grouping.of_node(captures, request.node) if has_input else NodeEvidence(request.node, captures)]
    else:
        nodes = grouping.by_node(captures, by_folder=request.every_node and has_input)
    strays: list[NodeEvidence] = []
    if not has_input and any(each.state for each in nodes):
        # Events outlive their node, and a shared Prometheus knows other clusters' nodes.
        nodes, strays = [each for each in nodes if each.state], [each for each in nodes if not each.state]
    examinations = [examine(each, reception.matcher, request.gpus) for each in nodes]
    faulty = [each for each in examinations if each.lead]
    if not request.every_node and len(faulty or examinations) == 1:
        return node_verdict((faulty or examinations)[0], request.asker, gaps, others=len(examinations) - 1)
    verdict = inspection_verdict(examinations, gaps, request.asker.context, from_files=has_input)
    if unmatched := [each.name for each in strays if each.of_kind("dcgm")]:
        verdict.notes.append(Phrase("gpu.all.unmatched", count=len(unmatched), example=unmatched[0]))
    return verdict
