"""The skills, references, templates and demo recordings that ship with the package."""

from importlib.resources import files

BUNDLED = files(__name__)
