"""Where Prometheus is and who asks it. Both come from the environment alone."""

import os
import re
from base64 import b64encode

import httpx

from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.endpoints import checked_endpoint
from trainsleuth.platforms.prometheus.promql import equals
from trainsleuth.platforms.wire import Route, Wire, unwrap

ENDPOINT = "TRAINSLEUTH_PROMETHEUS_ENDPOINT"
TOKEN = "TRAINSLEUTH_PROMETHEUS_TOKEN"
USERNAME = "TRAINSLEUTH_PROMETHEUS_USERNAME"
PASSWORD = "TRAINSLEUTH_PROMETHEUS_PASSWORD"
LABELS = "TRAINSLEUTH_PROMETHEUS_LABELS"


def is_configured() -> bool:
    return bool(unwrap(os.environ.get(ENDPOINT)))


class PrometheusAccount:
    def __init__(self) -> None:
        self._address = unwrap(os.environ.get(ENDPOINT))
        self._token = unwrap(os.environ.get(TOKEN)).removeprefix("Bearer ")
        self._password = os.environ.get(PASSWORD, "")
        username = os.environ.get(USERNAME, "").strip()
        self._basic = b64encode(os.fsencode(f"{username}:{self._password}")).decode() if username else ""

    @property
    def secrets(self) -> list[str]:
        # A password of a few letters would be found inside ordinary words.
        return [value for value in (self._token, self._basic, self._password) if len(value) >= 8]

    def endpoint(self, route: Route[Wire]) -> httpx.URL:
        url = checked_endpoint(self._address, ENDPOINT)
        # The address is often copied from the browser, or from a call to the API.
        return url.copy_with(path=re.sub(r"/(?:graph|query|api/v1(?:/query(?:_range)?)?)/?$", "", url.path) or "/")

    def authorise(self, route: Route[Wire], url: httpx.URL) -> dict[str, str]:
        if not re.fullmatch(r"[!-~]*", self._token):
            raise TrainsleuthError("prometheus_bad_token")
        if self._token:
            return {"authorization": f"Bearer {self._token}"}
        return {"authorization": f"Basic {self._basic}"} if self._basic else {}


def cluster_matchers() -> str:
    """What tells this cluster's series from the others', where one Prometheus serves several."""
    pairs = [pair.partition("=") for pair in os.environ.get(LABELS, "").strip(" {}").split(",") if pair.strip()]
    if not all(re.fullmatch(r"[A-Za-z_]\w*", label.strip(), re.ASCII) and sign for label, sign, _ in pairs):
        raise TrainsleuthError("prometheus_bad_labels")
    return ",".join(equals(label.strip(), unwrap(value)) for label, _, value in pairs)
