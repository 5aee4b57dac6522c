"""Events, in the form of either API group."""

from datetime import datetime

from pydantic import AliasChoices, Field

from trainsleuth.platforms.kubernetes.objects.common import Reference
from trainsleuth.platforms.moments import Time
from trainsleuth.platforms.wire import LenientWire


class Series(LenientWire):
    lastObservedTime: Time = None


class EventSource(LenientWire):
    host: str = ""


class EventObject(LenientWire):
    involvedObject: Reference = Field(
        default_factory=Reference, validation_alias=AliasChoices("involvedObject", "regarding")
    )
    type: str = ""
    reason: str = ""
    message: str = Field("", validation_alias=AliasChoices("message", "note"))
    count: int = 1
    source: EventSource = Field(default_factory=EventSource)
    firstTimestamp: Time = Field(None, validation_alias=AliasChoices("firstTimestamp", "deprecatedFirstTimestamp"))
    lastTimestamp: Time = Field(None, validation_alias=AliasChoices("lastTimestamp", "deprecatedLastTimestamp"))
    eventTime: Time = None
    series: Series = Field(default_factory=Series)

    @property
    def first_seen(self) -> datetime | None:
        return self.firstTimestamp or self.eventTime or self.lastTimestamp

    @property
    def last_seen(self) -> datetime | None:
        return self.series.lastObservedTime or self.lastTimestamp or self.first_seen
