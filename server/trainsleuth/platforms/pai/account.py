"""Who calls PAI, and at which address."""

import asyncio
import os
import re
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from urllib.parse import parse_qsl, quote

import httpx

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.endpoints import checked_endpoint
from trainsleuth.platforms.moments import stamp
from trainsleuth.platforms.pai import signer
from trainsleuth.platforms.pai.credentials import Credentials, from_environment, from_profile
from trainsleuth.platforms.pai.profiles import CONFIG_FILE, Profile, find_profile
from trainsleuth.platforms.pai.routes import SERVICES
from trainsleuth.platforms.wire import Route, Wire, echo

# Parsing an address takes a tenth of the time of a request.
_endpoint = lru_cache(maxsize=16)(checked_endpoint)


@dataclass
class PaiAccount:
    """As much as was found. `problem` is the first thing that was not, and every request raises it."""

    credentials: Credentials | None = None
    region: str | None = None
    vpc: bool = False
    problem: TrainsleuthError | None = None
    # The profile that the caller named.
    profile_name: str | None = None
    secrets: list[str] = field(default_factory=list, repr=False)

    def use(self, keys: Credentials) -> None:
        self.credentials = keys
        # A dummy key of a few letters would be found inside ordinary words.
        values = [value for value in (keys.token, keys.secret, keys.key_id) if len(value) >= 6]
        forms = [form for value in values for form in (value, quote(value, safe=""))]
        self.secrets = list(dict.fromkeys([*forms, *self.secrets]))

    async def renew(self) -> bool:
        fresh = (await find_account(self.profile_name, self.region)).credentials
        if fresh is None or fresh == self.credentials:
            return False
        self.use(fresh)
        return True

    def endpoint(self, route: Route[Wire]) -> httpx.URL:
        self._keys()
        service = SERVICES[route.service]
        usual = f"https://{service.host}{'-vpc' if self.vpc else ''}.{self.region}.aliyuncs.com"
        return _endpoint(os.environ.get(service.override, "").strip() or usual, service.override)

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        keys = self._keys()
        headers = {
            "host": url.netloc.decode(),
            "x-acs-action": route.action,
            "x-acs-version": SERVICES[route.service].version,
            "x-acs-date": stamp(datetime.now(UTC)),
            "x-acs-signature-nonce": uuid.uuid4().hex,
            "x-acs-content-sha256": signer.EMPTY_BODY_HASH,
        }
        if keys.token:
            headers |= {"x-acs-security-token": keys.token, "x-acs-accesskey-id": keys.key_id}
        path, _, encoded = url.raw_path.decode().partition("?")
        query = dict(parse_qsl(encoded, keep_blank_values=True))
        return {**headers, "authorization": signer.authorization(keys.key_id, keys.secret, path, query, headers)}

    def _keys(self) -> Credentials:
        if self.problem:
            raise TrainsleuthError(self.problem.kind, **self.problem.details)
        assert self.credentials is not None
        return self.credentials


async def find_account(profile_name: str | None, region: str | None) -> PaiAccount:
    """Reads the environment and the profile afresh, so that renewed credentials need no restart."""
    profile: Profile | None = None
    profile_problem: TrainsleuthError | None = None
    try:
        profile = find_profile(profile_name or os.environ.get("ALIBABA_CLOUD_PROFILE"))
    except TrainsleuthError as error:
        # It matters only if the environment leaves something to look up.
        profile_problem = error
    account = PaiAccount(vpc=profile is not None and profile.endpoint_type == "vpc", profile_name=profile_name)
    region = region or os.environ.get("ALIBABA_CLOUD_REGION_ID", "").strip() or (profile.region_id if profile else None)
    try:
        account.region = checked_region(region)
    except TrainsleuthError as error:
        account.problem = error if region else profile_problem or error
    try:
        # A profile that the caller names outranks the environment.
        keys = None if profile_name else from_environment()
        if keys is None and profile:
            keys = await asyncio.to_thread(from_profile, profile)
    except TrainsleuthError as error:
        account.problem = error
    else:
        if keys:
            account.use(keys)
        else:
            account.problem = profile_problem or TrainsleuthError("no_credentials", path=CONFIG_FILE)
    return account


def checked_region(region: str | None) -> str:
    """Checks the form and not a list, because regions are added. The form keeps it to one label of a host name."""
    if not region:
        raise TrainsleuthError("no_region")
    if not re.fullmatch(r"[a-z]{2,3}(?:-[a-z0-9]{1,14}){1,4}", region.lower()):
        raise TrainsleuthError("bad_region", value=echo(region))
    return region.lower()
