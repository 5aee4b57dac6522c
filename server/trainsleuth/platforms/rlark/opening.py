"""From the caller's words to an open platform."""

import asyncio
import re
from datetime import UTC, datetime

from trainsleuth.model.base import Phrase
from trainsleuth.model.gap import Gap
from trainsleuth.model.inventory import ImageRegistry, Inventory, StorageClass
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.gaps import or_gap
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.recording import Playback, Recorder, Recording, ResolvedTarget
from trainsleuth.platforms.rlark import routes
from trainsleuth.platforms.rlark.account import ENDPOINT, RlarkAccount, find_account, setting
from trainsleuth.platforms.rlark.dialect import RlarkDialect
from trainsleuth.platforms.rlark.gateway import Gateway
from trainsleuth.platforms.rlark.inventory import translate_node
from trainsleuth.platforms.rlark.platform import RlarkPlatform
from trainsleuth.platforms.wire import unwrap
from trainsleuth.redaction import redact

# The console's page of a job. Only the name is taken from it: requests go to the configured gateway.
_CONSOLE_URL = re.compile(r"https?://[^/\s]+(?:/admin)?/jobs/([a-z0-9][a-z0-9.-]*)/?(?:[?#]\S*)?")
_KUBECTL_NAME = re.compile(r"(?:rljobs?|jobs?\.rlinf\.io)/(\S+)")


def has_form(job_id: str | None) -> bool:
    return is_configured() and _CONSOLE_URL.fullmatch(unwrap(job_id)) is not None


def is_configured() -> bool:
    return bool(setting(ENDPOINT))


def is_recorded(job_id: str, recording: Recording) -> bool:
    return _name_in(job_id) in (recording.job_id, recording.target.job_id)


async def open_live(target: Target, now: datetime, recorder: Recorder | None) -> Platform:
    account, name = find_account(), _name_in(target.job_id)
    if recorder:
        recorder.begin(ResolvedTarget(platform="rlark", job_id=name and redact(name)), now)
    access = Phrase("setup.rlark", header=next(iter(account.headers), None)) if account.url else None
    return RlarkPlatform(_gateway(account, recorder), name, now, access)


def open_replay(recording: Recording, recorder: Recorder | None) -> Platform:
    now = recording.now.astimezone(UTC)
    if recorder:
        recorder.begin(recording.target, now)
    gateway = Gateway(Gate(RlarkDialect(), Playback(recording), recorder))
    return RlarkPlatform(gateway, recording.target.job_id, now, Phrase("setup.replay"))


def _name_in(job_id: str | None) -> str | None:
    words = unwrap(job_id)
    named = _CONSOLE_URL.fullmatch(words) or _KUBECTL_NAME.fullmatch(words)
    return named[1] if named else words or None


async def read_gateway_inventory() -> Inventory:
    """Raises `TrainsleuthError` if the nodes cannot be read. Any other part that cannot is a gap."""
    gateway = _gateway(find_account(), None)
    gaps: list[Gap] = []
    try:
        nodes = await gateway.select(routes.NODES)
        storage, domains, registries = await asyncio.gather(
            or_gap(gateway.get(routes.STORAGE_CLASSES), "storage_classes", gaps),
            or_gap(gateway.select(routes.DOMAINS), "domains", gaps),
            or_gap(gateway.get(routes.REGISTRIES), "registries", gaps),
        )
    finally:
        await gateway.gate.close()
    inventory = Inventory(nodes=list(map(translate_node, nodes)), gaps=sorted(gaps, key=lambda gap: gap.source))
    if storage is not None:
        inventory.storage_classes = [
            StorageClass(
                name=name, namespaces=[f"rlark-{agent}" for agent in each.clusters], bucket=each.bucket or None
            )
            for name, each in storage.data.items()
        ]
    if domains is not None:
        inventory.domains = [domain.metadata.name for domain in domains]
    if registries is not None:
        inventory.registries = [ImageRegistry(name=each.name, prefix=each.registry) for each in registries.items]
    return inventory


def _gateway(account: RlarkAccount, recorder: Recorder | None) -> Gateway:
    return Gateway(Gate(RlarkDialect(), account, recorder, account.link))
