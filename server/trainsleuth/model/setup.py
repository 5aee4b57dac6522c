"""What a check of credentials and permissions found. It holds no secret."""

from typing import Literal

from trainsleuth.model.base import Model, Phrase


class Permission(Model):
    action: str
    outcome: Literal["permitted", "denied", "failed", "not_checked"]
    detail: Phrase | None = None


class Setup(Model):
    platform: str
    # Where the credentials came from and of what kind they are.
    credentials: Phrase | None = None
    region: str | None = None
    cluster: str | None = None
    context: str | None = None
    namespace: str | None = None
    permissions: list[Permission] = []
    # What stops this platform from being used at all.
    problem: Phrase | None = None
