"""The API's own replies."""

from typing import Any, Generic, TypeVar

from pydantic import AliasChoices, Field

from trainsleuth.platforms.kubernetes.objects.common import Reference
from trainsleuth.platforms.kubernetes.objects.skimming import skim
from trainsleuth.platforms.wire import LenientWire, Wire

ItemT = TypeVar("ItemT", bound=Wire)


class PageMetadata(LenientWire):
    next_page: str = Field("", validation_alias=AliasChoices("next_page", "continue"))
    remainingItemCount: int = 0


class Page(Wire, Generic[ItemT]):
    metadata: PageMetadata = Field(default_factory=PageMetadata)
    items: list[ItemT] | None

    @classmethod
    def parse_json(cls, text: str) -> Any:
        return skim(text, cls)


class GroupVersion(LenientWire):
    groupVersion: str = ""


class Group(LenientWire):
    versions: list[GroupVersion] = []


class Groups(Wire):
    groups: list[Group]


class GroupResources(LenientWire):
    resources: list[Reference] = []


class Refusal(LenientWire):
    message: str = ""
