"""Who calls SiFlow, and at which address."""

import hashlib
import os
import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

import httpx

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.endpoints import checked_endpoint
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.wire import Route, Wire, echo

KEY_VARIABLES = ("SIFLOW_ACCESS_KEY_ID", "SIFLOW_ACCESS_KEY_SECRET")
OFFSET_VARIABLE = "TRAINSLEUTH_SIFLOW_UTC_OFFSET"
ENDPOINT_VARIABLE = "TRAINSLEUTH_SIFLOW_ENDPOINT"

_SCITIX_REGIONS = ("ap-southeast", "us-east", "us-west")
_HOSTS_BY_CLUSTER = {"cks": "console.scitix-inner.ai", "crux": "console.scitix.ai"}


def sign(secret: str, nonce: str, timestamp: str) -> str:
    return hashlib.sha256(f"{secret}{nonce}{timestamp}".encode()).hexdigest()


def zone_of(utc_offset: str) -> tzinfo | None:
    try:
        return datetime.strptime(utc_offset, "%z").tzinfo
    except ValueError:
        return None


@dataclass
class SiFlowAccount:
    """As much as was found. While something is missing, every request raises `problem`."""

    target: ResolvedTarget
    key_id: str = field(repr=False)
    secret: str = field(repr=False)
    # Of the times that state no zone.
    utc_offset: str = ""

    @classmethod
    def from_environment(cls, target: ResolvedTarget) -> "SiFlowAccount":
        return cls(target, *(os.environ.get(name, "").strip() for name in (*KEY_VARIABLES, OFFSET_VARIABLE)))

    @property
    def problem(self) -> TrainsleuthError | None:
        keys = (self.key_id, self.secret)
        if missing := [name for name, value in zip(KEY_VARIABLES, keys, strict=True) if not value]:
            return TrainsleuthError("siflow_no_credentials", variables=", ".join(missing))
        if not all(re.fullmatch(r"[!-~]+", value) for value in keys):
            return TrainsleuthError("garbled_credentials")
        if not (self.target.region and self.target.cluster):
            return TrainsleuthError("siflow_no_place", region=self.target.region, cluster=self.target.cluster)
        # They go into headers. Their form is checked and not a list, because both are added.
        for name in (self.target.region, self.target.cluster):
            if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,62}", name):
                return TrainsleuthError("siflow_bad_place", value=echo(name))
        if self.utc_offset and not zone_of(self.utc_offset):
            return TrainsleuthError("siflow_bad_offset", value=echo(self.utc_offset))
        return None

    @property
    def secrets(self) -> list[str]:
        # A dummy key of a few letters would be found inside ordinary words.
        return [value for value in (self.secret, self.key_id) if len(value) >= 6]

    def endpoint(self, route: Route[Wire]) -> httpx.URL:
        if problem := self.problem:
            raise problem
        if override := os.environ.get(ENDPOINT_VARIABLE, "").strip():
            return checked_endpoint(override, ENDPOINT_VARIABLE)
        by_region = "console.scitix.ai" if self.target.region in _SCITIX_REGIONS else "console.siflow.cn"
        return httpx.URL(f"https://{_HOSTS_BY_CLUSTER.get(self.target.cluster or '', by_region)}/sfapi")

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        nonce, timestamp = f"{secrets.randbelow(10**10):010d}", str(int(time.time()))
        return {
            "AppID": self.key_id,
            "Timestamp": timestamp,
            "Randstr": nonce,
            "Signature": sign(self.secret, nonce, timestamp),
            "X-Region": self.target.region or "",
            "X-Cluster": self.target.cluster or "",
        }
