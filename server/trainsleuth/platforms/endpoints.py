"""Addresses that settings give."""

import httpx

from trainsleuth.errors import TrainsleuthError


def checked_endpoint(address: str, variable: str) -> httpx.URL:
    """The error names the `variable` and not its value, which can hold a password."""
    try:
        url = httpx.URL(address)
        usable = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable or url.userinfo or url.query or url.fragment:
        raise TrainsleuthError("bad_endpoint", variable=variable)
    return url
