"""Asks each image's registry whether it exists, and what it is."""

import asyncio
import os
import re
from collections.abc import Collection, Iterable

from trainsleuth.errors import PlatformError, TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.image import DIGEST, HOST, ImageConfig, ImageFacts, ImageReference
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.registry import access, api
from trainsleuth.platforms.wire import echo

SECONDS = 15.0
MOST_IMAGES = 32


async def look_up_images(
    images: Iterable[str], *, allowed_hosts: Collection[str] | None = None, default_registry: str | None = None
) -> dict[str, ImageFacts]:
    """Never raises. With `allowed_hosts`, no other host is contacted, not even for a token."""
    default_registry = access.bare_host(default_registry or os.environ.get(access.DEFAULT_REGISTRY, ""))
    found = {
        image: ImageFacts(image=image, outcome="not_checked", reason=Phrase("image.too_many", most=MOST_IMAGES))
        for image in images
    }
    await asyncio.gather(
        *(_look_up(facts, allowed_hosts, default_registry) for facts in list(found.values())[:MOST_IMAGES])
    )
    return found


async def _look_up(facts: ImageFacts, allowed_hosts: Collection[str] | None, default_registry: str) -> None:
    reference = ImageReference.parse(facts.image)
    if reference is None:
        facts.outcome, facts.reason = "invalid", Phrase("image.invalid")
        return
    if reference.host is None and "/" not in reference.repository:
        # As a kubelet completes the name of an official image.
        reference.repository = f"library/{reference.repository}"
    host = reference.host or default_registry
    url = access.registry_url(host) if re.fullmatch(HOST, host) else None
    if not host:
        facts.reason = Phrase("image.no_host")
    elif not access.is_listed(host, allowed_hosts):
        facts.reason = Phrase("image.host_not_listed", host=echo(host))
    elif url is None:
        facts.reason = Phrase("image.host_refused", host=echo(host))
    else:
        account = access.RegistryAccount(url, await asyncio.to_thread(access.docker_login, host))
        await _Inquiry(facts, reference, host, account, allowed_hosts).run()


class _Inquiry:
    """Fills in `facts` as it goes, so that what was learnt outlasts a later failure."""

    def __init__(
        self,
        facts: ImageFacts,
        reference: ImageReference,
        host: str,
        account: access.RegistryAccount,
        allowed_hosts: Collection[str] | None,
    ) -> None:
        self._facts = facts
        self._reference = reference
        self._host = host
        self._account = account
        self._allowed_hosts = allowed_hosts
        self._dialect = api.RegistryDialect()
        self._gate = Gate(self._dialect, account)

    async def run(self) -> None:
        try:
            async with asyncio.timeout(SECONDS):
                await self._describe(await self._first_manifest())
        except TimeoutError:
            self._fail(PlatformError("timeout", message=f"no answer within {SECONDS:g} s"))
        except TrainsleuthError as error:
            self._fail(error)
        finally:
            await self._gate.close()

    async def _manifest(self, version: str) -> api.Manifest:
        return await self._gate.get(api.MANIFEST, repository=self._reference.repository, version=version)

    async def _first_manifest(self) -> api.Manifest:
        try:
            return await self._manifest(self._reference.version)
        except PlatformError as error:
            scheme = self._dialect.challenge.partition(" ")[0].lower() if error.kind == "denied" else None
            if scheme == "bearer":
                self._account.authorization = f"Bearer {await self._token()}"
            elif scheme == "basic" and self._account.login:
                self._account.authorization = f"Basic {self._account.login}"
            else:
                raise
        return await self._manifest(self._reference.version)

    async def _token(self) -> str:
        stated = {name.lower(): value for name, value in re.findall(r'\b(\w+)="([^"]*)"', self._dialect.challenge)}
        self._account.realm = access.realm_url(stated.get("realm", ""), self._account.url, self._allowed_hosts)
        if self._account.realm is None:
            raise PlatformError("realm", message=echo(access.bare_host(stated.get("realm", ""))))
        # The scope is ours, so that a registry cannot have a wider token asked for.
        scope = f"repository:{self._reference.repository}:pull"
        token = (await self._gate.get(api.TOKEN, service=stated.get("service"), scope=scope)).token
        if not re.fullmatch(r"[!-~]+", token):
            raise PlatformError("refused", http_status=200, message="no token in the reply")
        return token

    async def _describe(self, manifest: api.Manifest) -> None:
        facts, stated = self._facts, manifest.headers.get(api.DIGEST_HEADER, "")
        facts.outcome, facts.reason = "found", None
        facts.digest = self._reference.digest or (stated if re.fullmatch(DIGEST, stated) else None)
        if is_index := bool(manifest.manifests):
            # Attestations are listed beside the images, with "unknown" for a system.
            linux = [each for each in manifest.manifests if each.platform.os == "linux"]
            if all(each.platform.os for each in manifest.manifests):
                facts.architectures = sorted({each.platform.architecture for each in linux})
            chosen = min(linux or manifest.manifests, key=lambda each: each.platform.architecture != "amd64")
            manifest = await self._manifest(chosen.digest)
        config = None
        if manifest.config:
            config = await self._gate.get(
                api.CONFIG, repository=self._reference.repository, digest=manifest.config.digest
            )
        if config is None or not config.architecture:
            facts.reason = Phrase("image.no_config")
            return
        if not is_index:
            facts.architectures = [config.architecture] if config.os in ("linux", "") else []
        facts.config = ImageConfig(
            architecture=config.architecture,
            entrypoint=config.config.Entrypoint,
            command=config.config.Cmd,
            path=next((each.removeprefix("PATH=") for each in reversed(config.config.Env)), None),
            working_dir=config.config.WorkingDir or None,
        )

    def _fail(self, error: TrainsleuthError) -> None:
        facts, account = self._facts, self._account
        said = {"host": self._host, "status": error.details.get("http_status"), "message": error.details.get("message")}
        if facts.outcome == "found":
            facts.reason = Phrase(
                "image.config_elsewhere" if error.kind == "redirect" else "image.config_unread", **said
            )
        elif error.kind == "missing":
            facts.outcome, facts.reason = "not_found", Phrase("image.not_found", **said)
        elif error.kind == "denied":
            login = "none" if not account.login else "sent" if account.login_reaches_realm else "withheld"
            facts.outcome, facts.reason = "denied", Phrase("image.denied", login=login, **said)
        elif error.kind in ("realm", "redirect"):
            facts.reason = Phrase(f"image.{error.kind}", **said)
        else:
            facts.outcome, facts.reason = "unreachable", Phrase("image.unreachable", **said)
