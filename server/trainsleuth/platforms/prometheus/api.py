"""The two calls that are made to Prometheus, and how it answers and refuses. Other GETs return its configuration."""

import json
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from httpx import codes
from pydantic import BeforeValidator, Field, model_validator

from trainsleuth.errors import PlatformError
from trainsleuth.platforms.gate import USER_AGENT
from trainsleuth.platforms.wire import Reply, Request, Route, Wire, echo

SERVICE = "prometheus"


def _finite(points: Any) -> Any:
    """NaN is how Prometheus says that there is no value."""
    try:
        return [point for point in points if math.isfinite(float(point[1]))]
    except (TypeError, LookupError, OverflowError):
        raise ValueError("not samples") from None


class Series(Wire):
    metric: dict[str, str] = {}
    # Epoch seconds and values, oldest first. An instant query gives one.
    values: Annotated[list[tuple[Annotated[float, Field(ge=0, lt=1e11)], float]], BeforeValidator(_finite)] = []

    @model_validator(mode="before")
    @classmethod
    def _one_value(cls, fields: Any) -> Any:
        return {**fields, "values": [fields["value"]]} if isinstance(fields, dict) and "value" in fields else fields

    @property
    def value(self) -> float:
        return self.values[-1][1]


class Data(Wire):
    resultType: Literal["vector", "matrix"]
    result: list[Series] = []


class Answer(Wire):
    status: Literal["success"]
    data: Data
    warnings: list[str] = []


class Refusal(Wire):
    error: str = ""


QUERY = Route(SERVICE, "Prometheus query", "/api/v1/query", Answer, ("query", "time"))
RANGE = Route(SERVICE, "Prometheus range query", "/api/v1/query_range", Answer, ("query", "start", "end", "step"))


class PrometheusDialect:
    routes = (QUERY, RANGE)
    user_agent = USER_AGENT

    def error_body(self, content: bytes) -> Refusal:
        # Its own basic authentication, and any proxy in front of it, refuse in plain text or with a page.
        try:
            return Refusal.model_validate(json.loads(content))
        except (ValueError, RecursionError):
            return Refusal()

    def retry_after(self, reply: Reply, headers: Mapping[str, str]) -> float | None:
        seconds = headers.get("retry-after", "")
        return int(seconds) if reply.status == 429 and re.fullmatch(r"[0-9]{1,6}", seconds) else None

    def explain(self, route: Route[Wire], request: Request, reply: Reply) -> PlatformError:
        status = reply.status or 0
        kinds = {401: "prometheus_denied", 403: "prometheus_denied", 404: "not_prometheus"}
        message = Refusal.model_validate(reply.body).error or codes.get_reason_phrase(status)
        return PlatformError(kinds.get(status, "prometheus_refused"), http_status=status, message=echo(message, 200))

    def reword(self, error: PlatformError) -> PlatformError:
        """The gate's own words for a fault name other platforms' settings."""
        if error.kind in ("connection", "timeout"):
            return PlatformError("prometheus_unreachable", message=error.message)
        if error.kind in ("not_json", "redirect", "malformed_reply"):
            return PlatformError("not_prometheus", http_status=error.http_status, message=error.message)
        return error
