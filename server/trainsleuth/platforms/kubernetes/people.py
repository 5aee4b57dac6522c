"""Whose a job is. Kubernetes records no submitter, so this rests on the marks that submitting tools leave."""

import base64
import getpass
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress

from trainsleuth.platforms.kubernetes.objects import USER_MARKS

_CLAIMS = ("preferred_username", "email", "sub")


def user_marked(marks: Iterable[Mapping[str, str]]) -> str | None:
    """From the first of these labels and annotations to name one."""
    for each in marks:
        if each and (name := next(filter(None, map(each.get, USER_MARKS)), None)):
            return _short(name)
    return None


def is_among(user: str | None, names: Iterable[str]) -> bool:
    """A label cannot hold an address, so `li` is also `li@example.com`. Two addresses have to be equal."""
    own = (user or "").casefold()
    return bool(own) and any(
        own in (name, name.partition("@")[0]) or name == own.partition("@")[0] for name in map(str.casefold, names)
    )


def caller_names(given: Iterable[str | None], token: str | None, certificate: bytes) -> list[str]:
    """Every name that the caller goes by. Asking the API server for it would be a POST."""
    names = list(given)
    with suppress(ValueError, IndexError, AttributeError):
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        names += [claims.get(claim) for claim in _CLAIMS]
    if certificate:
        # Slow to import, and needed only here.
        from cryptography import x509

        with suppress(ValueError):
            subject = x509.load_pem_x509_certificate(certificate).subject
            names += [str(each.value) for each in subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    with suppress(OSError, KeyError):
        names.append(getpass.getuser())
    return list(dict.fromkeys(_short(name) for name in names if name and isinstance(name, str)))


def _short(name: str) -> str:
    return name.rpartition(":")[2] if name.startswith("system:serviceaccount:") else name
