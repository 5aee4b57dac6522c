"""The `aliyun` CLI's configuration file, which is only ever read."""

import os
from pathlib import Path

from pydantic import Field, ValidationError

from trainsleuth import bounded
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.wire import LenientWire, Wire, echo

CONFIG_FILE = "~/.aliyun/config.json"


class Profile(LenientWire):
    name: str = ""
    mode: str = ""
    region_id: str = ""
    endpoint_type: str = ""
    access_key_id: str = Field("", repr=False)
    access_key_secret: str = Field("", repr=False)
    sts_token: str = Field("", repr=False)
    sts_expiration: float = 0
    sts_region: str = ""
    source_profile: str = ""
    ram_role_arn: str = ""
    ram_role_name: str = ""
    ram_session_name: str = ""
    external_id: str = Field("", repr=False)
    oidc_provider_arn: str = ""
    oidc_token_file: str = ""
    cloud_sso_sign_in_url: str = ""
    cloud_sso_account_id: str = ""
    cloud_sso_access_config: str = ""
    cloud_sso_access_token_expire: int = 0
    access_token: str = Field("", repr=False)
    process_command: str = Field("", repr=False)


class _Config(Wire):
    current: str | None = None
    profiles: list[Profile] | None = None


def find_profile(name: str | None) -> Profile | None:
    """The profile of that name, which must exist. Without a name, the current profile if there is one."""
    config = _read_config()
    wanted = name or config.current
    profiles = config.profiles or []
    found = next((profile for profile in profiles if profile.name == wanted), None)
    if found is None and name:
        choices = echo(", ".join(profile.name for profile in profiles), 300)
        raise TrainsleuthError("profile_not_found", profile=echo(name), path=CONFIG_FILE, choices=choices)
    return found


def _read_config() -> _Config:
    if os.environ.get("ALIBABA_CLOUD_CLI_PROFILE_DISABLED", "").lower() == "true":
        return _Config()
    try:
        with Path(CONFIG_FILE).expanduser().open("rb") as file:
            return _Config.model_validate_json(bounded.read_text(file, CONFIG_FILE, bounded.SETTINGS_BYTES))
    except (FileNotFoundError, RuntimeError):  # RuntimeError: the user has no home folder.
        return _Config()
    except (OSError, ValidationError):
        raise TrainsleuthError("profile_unreadable", path=CONFIG_FILE) from None
