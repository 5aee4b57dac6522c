"""Access keys from the environment or from a profile."""

import os
import re
import time
from dataclasses import dataclass, field
from typing import Any

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.platforms.pai.profiles import Profile, find_profile
from trainsleuth.platforms.wire import echo

_KEY_ID = "ALIBABA_CLOUD_ACCESS_KEY_ID"
_SECRET = "ALIBABA_CLOUD_ACCESS_KEY_SECRET"
_TOKEN = "ALIBABA_CLOUD_SECURITY_TOKEN"

_REQUIRED_FIELDS = {
    "AK": ("access_key_id", "access_key_secret"),
    "StsToken": ("access_key_id", "access_key_secret", "sts_token"),
    "OAuth": ("access_key_id", "access_key_secret", "sts_token"),
    "RamRoleArn": ("access_key_id", "access_key_secret", "ram_role_arn"),
    "ChainableRamRoleArn": ("source_profile", "ram_role_arn"),
    "OIDC": ("ram_role_arn", "oidc_provider_arn", "oidc_token_file"),
    "CloudSSO": ("cloud_sso_sign_in_url", "cloud_sso_account_id", "cloud_sso_access_config", "access_token"),
    "EcsRamRole": (),
    "External": ("process_command",),
}


@dataclass(frozen=True)
class Credentials:
    origin: Phrase
    key_id: str = field(repr=False)
    secret: str = field(repr=False)
    token: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        # They go into headers, and an HTTP library quotes a header that it refuses.
        if not re.fullmatch(r"[!-~]+", self.key_id + self.secret + self.token):
            raise TrainsleuthError("garbled_credentials")


def from_environment() -> Credentials | None:
    key_id, secret, token = (os.environ.get(name, "").strip() for name in (_KEY_ID, _SECRET, _TOKEN))
    if not key_id and not secret:
        return None
    if not key_id or not secret:
        # Going on to a profile would silently read as someone else.
        raise TrainsleuthError("incomplete_credentials", variable=_SECRET if key_id else _KEY_ID)
    return Credentials(Phrase("setup.environment", temporary=bool(token)), key_id, secret, token)


def from_profile(profile: Profile, dependants: tuple[str, ...] = ()) -> Credentials:
    """Blocks while a mode that stores no keys obtains some. `dependants` are the profiles chained to this one."""
    name, mode = echo(profile.name), echo(profile.mode) or "AK"
    if mode not in _REQUIRED_FIELDS:
        raise TrainsleuthError("profile_unsupported", profile=name, mode=mode, choices=", ".join(_REQUIRED_FIELDS))
    # Renewing an OAuth login rewrites the user's file, so that is left to the CLI.
    if mode == "OAuth" and profile.sts_expiration <= time.time():
        raise TrainsleuthError("profile_expired", profile=name)
    if missing := [key for key in _REQUIRED_FIELDS[mode] if not getattr(profile, key).strip()]:
        raise TrainsleuthError("profile_incomplete", profile=name, field=missing[0])
    origin = Phrase("setup.profile", profile=name, mode=mode)
    if mode in ("AK", "StsToken", "OAuth"):
        token = "" if mode == "AK" else profile.sts_token
        return Credentials(origin, profile.access_key_id.strip(), profile.access_key_secret.strip(), token.strip())
    if profile.name in dependants:
        raise TrainsleuthError("profile_failed", profile=name, mode=mode)
    source = find_profile(profile.source_profile) if mode == "ChainableRamRoleArn" else None
    caller = from_profile(source, (*dependants, profile.name)) if source else None
    try:
        issued = _provider(profile, caller).get_credentials()
    except ImportError:
        raise TrainsleuthError("profile_needs_library", profile=name, mode=mode) from None
    except Exception:  # noqa: BLE001 - the library raises many types, and their text can hold keys
        raise TrainsleuthError("profile_failed", profile=name, mode=mode) from None
    return Credentials(
        origin,
        issued.get_access_key_id() or "",
        issued.get_access_key_secret() or "",
        issued.get_security_token() or "",
    )


def _provider(profile: Profile, caller: Credentials | None) -> Any:
    """Built one by one: the library's own profile reader rewrites the file and leaves a thread behind."""
    from alibabacloud_credentials import provider

    if profile.mode == "EcsRamRole":
        return provider.EcsRamRoleCredentialsProvider(role_name=profile.ram_role_name, async_update_enabled=False)
    if profile.mode == "External":
        return provider.ExternalCredentialsProvider(process_command=profile.process_command)
    if profile.mode == "CloudSSO":
        return provider.CloudSSOCredentialsProvider(
            sign_in_url=profile.cloud_sso_sign_in_url,
            account_id=profile.cloud_sso_account_id,
            access_config=profile.cloud_sso_access_config,
            access_token=profile.access_token,
            access_token_expire=profile.cloud_sso_access_token_expire,
        )
    role = {
        "role_arn": profile.ram_role_arn,
        "role_session_name": profile.ram_session_name,
        "sts_region_id": profile.sts_region,
        "enable_vpc": profile.endpoint_type == "vpc",
    }
    if profile.mode == "OIDC":
        return provider.OIDCRoleArnCredentialsProvider(
            oidc_provider_arn=profile.oidc_provider_arn, oidc_token_file_path=profile.oidc_token_file, **role
        )
    return provider.RamRoleArnCredentialsProvider(
        access_key_id=caller.key_id if caller else profile.access_key_id,
        access_key_secret=caller.secret if caller else profile.access_key_secret,
        security_token=caller.token if caller else None,
        external_id=profile.external_id or None,
        **role,
    )
