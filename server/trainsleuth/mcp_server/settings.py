"""What whoever starts the server decides, and no tool argument can change."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trainsleuth.catalog.matcher import Matcher, bundled_matcher
from trainsleuth.model.base import Language
from trainsleuth.model.scope import Scope
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.recording import Recording


def default_log_folders() -> list[Path]:
    """The working directory. Desktop clients start a server in the root, which would open the whole disk."""
    folder = Path.cwd()
    return [] if folder == folder.parent else [folder]


@dataclass(frozen=True)
class Settings:
    language: Language = "en"
    defaults: Target = field(default_factory=Target)
    log_folders: Sequence[Path] = field(default_factory=default_log_folders)
    replay: Sequence[Recording] = ()
    matcher: Matcher = field(default_factory=bundled_matcher)
    # The image registries that a preflight check may contact, as host or host:port.
    registries: Sequence[str] = ()
    scope: Scope = field(default_factory=Scope)
    # Many people call it, so its own identity is nobody's.
    is_shared: bool = False
