"""How an API server refuses a request, and what each refusal means."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from httpx import codes

from trainsleuth.errors import PlatformError
from trainsleuth.platforms.gate import USER_AGENT
from trainsleuth.platforms.kubernetes import routes
from trainsleuth.platforms.kubernetes.objects import Refusal
from trainsleuth.platforms.wire import Reply, Request, Route, Wire, echo

_KINDS_BY_STATUS = {401: "credentials_rejected", 403: "forbidden", 404: "object_not_found", 429: "throttled"}
_KINDS_BY_FAULT = {
    "connection": "cluster_unreachable",
    "timeout": "cluster_unreachable",
    "not_json": "not_an_api_server",
    "redirect": "not_an_api_server",
    "malformed_reply": "not_an_api_server",
}


@dataclass(frozen=True)
class KubernetesDialect:
    context: str | None

    routes = routes.ROUTES
    user_agent = USER_AGENT

    def error_body(self, content: bytes) -> Refusal | None:
        # The answer for a resource that is not installed.
        if content.strip() == b"404 page not found":
            return Refusal(message="page not found")
        fields = json.loads(content)
        return Refusal.model_validate(fields) if isinstance(fields, dict) and fields.get("kind") == "Status" else None

    def retry_after(self, reply: Reply, headers: Mapping[str, str]) -> float | None:
        seconds = headers.get("retry-after", "")
        return int(seconds) if reply.status == 429 and re.fullmatch(r"[0-9]{1,6}", seconds) else None

    def explain(self, route: Route[Wire], request: Request, reply: Reply) -> PlatformError:
        status = reply.status or 0
        message = Refusal.model_validate(reply.body).message or codes.get_reason_phrase(status)
        kind = _KINDS_BY_STATUS.get(status, "server_error" if status >= 500 else "api_refused")
        if kind == "forbidden" and "system:anonymous" in message:
            kind = "credentials_rejected"
        elif route is routes.LOG and kind not in ("credentials_rejected", "forbidden", "throttled"):
            kind = (
                "log_gone" if status == 404 or message.endswith(("is terminated", "not found")) else "log_unavailable"
            )
            # What comes before is the kubelet's whole URL.
            message = re.sub(r'^Get "[^"]*": ', "", message)
        namespace = re.search(r"/namespaces/([^/]+)", request.path)
        return PlatformError(
            kind,
            http_status=status,
            message=echo(message, 300),
            action=route.action,
            context=self.context,
            namespace=namespace[1] if namespace else None,
        )

    def reword(self, error: PlatformError, route: Route[Wire]) -> PlatformError:
        """Says what a failure with no reply from the API means for a cluster."""
        if error.kind not in _KINDS_BY_FAULT:
            return error
        kind = "cluster_untrusted" if "CERTIFICATE_VERIFY_FAILED" in error.message else _KINDS_BY_FAULT[error.kind]
        if route is routes.LOG and error.kind == "timeout":
            kind = "log_unavailable"
        return PlatformError(kind, http_status=error.http_status, message=error.message, context=self.context)
