"""Alibaba Cloud's ACS3-HMAC-SHA256 signature, for a GET without a body."""

import hashlib
import hmac
from collections.abc import Mapping
from urllib.parse import quote

ALGORITHM = "ACS3-HMAC-SHA256"
EMPTY_BODY_HASH = hashlib.sha256(b"").hexdigest()


def authorization(key_id: str, secret: str, path: str, query: Mapping[str, str], headers: Mapping[str, str]) -> str:
    """The `Authorization` value that signs all of `headers`. `path` is as sent, and `query` is decoded."""
    signed = sorted((name.lower(), value.strip()) for name, value in headers.items())
    names = ";".join(name for name, _ in signed)
    canonical = "\n".join(
        [
            "GET",
            path,
            "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items())),
            "".join(f"{name}:{value}\n" for name, value in signed),
            names,
            EMPTY_BODY_HASH,
        ]
    )
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    signature = hmac.new(secret.encode(), f"{ALGORITHM}\n{digest}".encode(), hashlib.sha256).hexdigest()
    return f"{ALGORITHM} Credential={key_id},SignedHeaders={names},Signature={signature}"
