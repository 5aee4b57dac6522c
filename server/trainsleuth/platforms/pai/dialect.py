"""How PAI refuses a request, and what each refusal means."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from httpx import codes

from trainsleuth.errors import PlatformError
from trainsleuth.platforms.gate import USER_AGENT
from trainsleuth.platforms.pai import routes
from trainsleuth.platforms.recording import ResolvedTarget
from trainsleuth.platforms.wire import LenientWire, Reply, Request, Route, Wire, echo

_ERROR_BYTES = 2**16

# The first match wins. Codes come before the HTTP status, because a denial can arrive as 404.
_KINDS_BY_CODE = (
    ("token_expired", r"SecurityToken\.?Expired"),
    ("clock_skew", r"InvalidTimeStamp|RequestTimeTooSkewed"),
    ("key_rejected", r"AccessKey|Signature(?!Nonce)|SecurityToken"),
    ("throttled", r"^Throttling"),
    ("permission_denied", r"Forbidden|NoPermission|AccessDenied|^100700008$"),
    ("api_unavailable", r"^Invalid(?:Action|Api)\.NotFound"),
    ("no_such_resource", r"NotFound|NotExist"),
)
_KINDS_BY_STATUS = {401: "key_rejected", 403: "permission_denied", 404: "no_such_resource", 429: "throttled"}
_DENIAL = r"(?i)no permission|not authorized|access (?:is )?denied"


class Refusal(LenientWire):
    Code: str = ""
    Message: str = ""
    AuthAction: str = ""


@dataclass(frozen=True)
class PaiDialect:
    target: ResolvedTarget

    routes = routes.ROUTES
    user_agent = f"AlibabaCloud-Agent-Skills/alibabacloud-pai-dlc-job-diagnostics {USER_AGENT}"

    def error_body(self, content: bytes) -> Refusal | None:
        fields = _error_fields(content)
        if fields is None:
            return None
        # The first letter of a key comes in either case.
        fields = {key[:1].upper() + key[1:]: value for key, value in fields.items()}
        detail = fields.get("AccessDeniedDetail")
        return Refusal.model_validate(fields | (detail if isinstance(detail, dict) else {}))

    def retry_after(self, reply: Reply, headers: Mapping[str, str]) -> float | None:
        milliseconds = headers.get("x-acs-retry-after", "")
        if re.fullmatch(r"[0-9]{1,12}", milliseconds) and int(milliseconds):
            return int(milliseconds) / 1000
        return 0 if str(reply.body.get("Code")).startswith("Throttling") else None

    def explain(self, route: Route[Wire], request: Request, reply: Reply) -> PlatformError:
        refusal = Refusal.model_validate(reply.body)
        kind = "throttled" if reply.throttled else _kind(refusal, reply.status or 0)
        if kind == "no_such_resource" and route is routes.GET_JOB:
            kind = "job_not_found"
        return PlatformError(
            kind,
            http_status=reply.status,
            message=echo(refusal.Message or refusal.Code or codes.get_reason_phrase(reply.status or 0), 300),
            code=echo(refusal.Code),
            action=route.action,
            ram_action=echo(refusal.AuthAction) or routes.ram_action(route),
            job_id=request.path.rpartition("/")[2] if route is routes.GET_JOB else None,
            region=self.target.region,
        )


def _error_fields(content: bytes) -> dict[str, Any] | None:
    if len(content) > _ERROR_BYTES:
        return None
    try:
        if not content.lstrip().startswith(b"<"):
            return fields if isinstance(fields := json.loads(content), dict) else None
        # Entities are declared in a DOCTYPE, which only a web page or an attack has.
        if b"<!DOCTYPE" in content or (root := ElementTree.fromstring(content)).tag != "Error":
            return None
    except (ValueError, LookupError, ElementTree.ParseError):
        return None
    return {element.tag: element.text for element in root.iter()}


def _kind(refusal: Refusal, status: int) -> str:
    coded = next((kind for kind, pattern in _KINDS_BY_CODE if re.search(pattern, refusal.Code)), None)
    if coded in (None, "no_such_resource") and (refusal.AuthAction or re.search(_DENIAL, refusal.Message)):
        return "permission_denied"
    return coded or _KINDS_BY_STATUS.get(status, "server_error" if status >= 500 else "request_rejected")
