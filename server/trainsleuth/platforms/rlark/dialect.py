"""How the gateway, or a proxy in front of it, refuses a request, and what each refusal means."""

import json
import re
from collections.abc import Mapping

from httpx import codes

from trainsleuth.errors import PlatformError
from trainsleuth.platforms.gate import USER_AGENT
from trainsleuth.platforms.rlark import routes
from trainsleuth.platforms.rlark.objects import Refusal
from trainsleuth.platforms.wire import Reply, Request, Route, Wire, echo

_KINDS_BY_STATUS = {401: "gateway_denied", 403: "gateway_denied", 429: "throttled"}
_KINDS_BY_FAULT = {
    "connection": "gateway_unreachable",
    "timeout": "gateway_unreachable",
    "not_json": "not_a_gateway",
    "redirect": "not_a_gateway",
    "malformed_reply": "not_a_gateway",
}


class RlarkDialect:
    routes = routes.ROUTES
    user_agent = USER_AGENT

    def error_body(self, content: bytes) -> Refusal | None:
        fields = json.loads(content)
        return Refusal.model_validate(fields) if isinstance(fields, dict) else None

    def retry_after(self, reply: Reply, headers: Mapping[str, str]) -> float | None:
        seconds = headers.get("retry-after", "")
        return int(seconds) if reply.status == 429 and re.fullmatch(r"[0-9]{1,6}", seconds) else None

    def explain(self, route: Route[Wire], request: Request, reply: Reply) -> PlatformError:
        status, said = reply.status or 0, Refusal.model_validate(reply.body).error
        kind = _KINDS_BY_STATUS.get(status, "gateway_failed")
        if status == 404 and route in (routes.JOB, routes.NODE, routes.POD_EVENTS) and said:
            # Without a database, every failure to get an object is answered with 404.
            kind = "not_on_gateway" if said.endswith("not found") else kind
        elif status == 404:
            kind = "not_a_gateway"
        elif status == 502 and route is routes.POD_EVENTS and said:
            kind = "agent_unreachable"
        message = echo(said or codes.get_reason_phrase(status), 300)
        return PlatformError(kind, http_status=status, message=message, action=route.action)


def reword(error: PlatformError, route: Route[Wire]) -> PlatformError:
    """Says what a failure with no reply from the API means for a gateway."""
    if error.kind not in _KINDS_BY_FAULT:
        return error
    kind = "gateway_untrusted" if "CERTIFICATE_VERIFY_FAILED" in error.message else _KINDS_BY_FAULT[error.kind]
    kind = _KINDS_BY_STATUS.get(error.http_status or 0, kind)
    if route is routes.LOGS and error.kind == "timeout":
        kind = "job_logs_slow"
    return PlatformError(kind, http_status=error.http_status, message=error.message, action=route.action)
