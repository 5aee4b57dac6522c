"""Events. The gateway passes on warnings and image pulls, and Kubernetes keeps them for an hour."""

from trainsleuth.model.telemetry import Event, Events
from trainsleuth.platforms.rlark.objects import EventObject, PodObject, Pull
from trainsleuth.platforms.rlark.tasks import LONG_AGO, Task

# A pod's object is made a moment after the pod, by another clock.
_SLACK_SECONDS = 30
_STEPS = ("Pulling", "Pulled")


def own_events(pod: PodObject, events: list[EventObject]) -> list[EventObject]:
    """Oldest first. They are filed by the pod's name, which the pods before it had too."""
    created = pod.metadata.creationTimestamp
    own = (
        event
        for event in events
        if not (created and event.lastTime and (created - event.lastTime).total_seconds() > _SLACK_SECONDS)
    )
    return sorted(own, key=lambda event: event.lastTime or LONG_AGO)


def describe(event: EventObject) -> str:
    return f"{event.type} {event.reason}: {event.message}".strip() + (f" (x{event.count})" if event.count > 1 else "")


def translate_event(event: EventObject, pod: str, *, named: bool = False) -> Event:
    message = f"Pod {pod}: {describe(event)}" if named else describe(event)
    return Event(time=event.lastTime, message=message, pod=pod, step=event.reason if event.reason in _STEPS else None)


def task_events(task: Task) -> list[Event]:
    """What a task's status says now. Its events are those of its nodes."""
    events = [Event(message=f"Task {task.name} is {task.phase}: {task.message}")] if task.message else []
    if task.wire:
        events += [Event(message=_pull(task, pull)) for pull in task.wire.status.pullProgress]
        events += [
            Event(time=event.lastTime, message=f"Node {event.objectName}: {describe(event)}", node=event.objectName)
            for event in task.wire.status.events
        ]
    return events


def _pull(task: Task, pull: Pull) -> str:
    share = f", {pull.downloaded / 2**20:.0f} of {pull.total / 2**20:.0f} MiB" if pull.total else ""
    return f"Task {task.name}: image {pull.image}: {pull.status}{share} {pull.message}".strip()


def newest(events: list[Event], limit: int) -> Events:
    """A statement of the present has no time, and comes last."""
    ordered = sorted(events, key=lambda event: (event.time is None, event.time or LONG_AGO))
    return Events(items=ordered[-limit:], truncated=len(ordered) > limit)
