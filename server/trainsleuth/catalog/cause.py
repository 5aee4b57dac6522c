"""A cause: where a fault started, with its explanation and next steps in both languages."""

from functools import cache
from importlib.resources import files
from typing import Literal

import rtoml

from trainsleuth.model.base import Language, Model

Layer = Literal["hardware", "driver", "container", "cgpu", "application"]
LAYERS: tuple[Layer, ...] = ("hardware", "driver", "container", "cgpu", "application")
Text = dict[Language, str]


class Cause(Model):
    title: Text
    explanation: Text
    # `{name}` stands for a figure. A step whose figure was not found is left out.
    steps: list[Text] = []
    # Patterns whose named groups pick the figures out of the evidence.
    figures: list[str] = []
    layer: Layer = "application"
    # Other faults end this way too, so any more specific cause in the evidence outranks it.
    yields: bool = False
    # The job is given notice, so a few more steps do not show that it went on.
    has_grace_period: bool = False


@cache
def load_causes() -> dict[str, Cause]:
    paths = sorted((files("trainsleuth.catalog") / "causes").iterdir(), key=lambda path: path.name)
    return {
        cause_id: Cause.model_validate(entry)
        for path in paths
        for cause_id, entry in rtoml.loads(path.read_text(encoding="utf-8")).items()
    }
