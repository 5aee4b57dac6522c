"""The part of a platform that a shared server lets its callers see."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    """With neither workspaces nor namespaces, nothing is withheld."""

    workspaces: frozenset[str] = frozenset()
    namespaces: frozenset[str] = frozenset()

    @property
    def is_confined(self) -> bool:
        return bool(self.workspaces or self.namespaces)

    def admits(self, *, workspace: str | None = None, namespace: str | None = None) -> bool:
        return not self.is_confined or workspace in self.workspaces or namespace in self.namespaces
