"""The bundled skills and references."""

import re
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path

from trainsleuth.bundled import BUNDLED
from trainsleuth.errors import TrainsleuthError


@dataclass(frozen=True)
class Reference:
    name: str
    title: str
    text: str


def references() -> list[Reference]:
    files = sorted((BUNDLED / "references").iterdir(), key=lambda file: file.name)
    texts = {file.name: file.read_text(encoding="utf-8") for file in files if file.name.endswith(".md")}
    return [Reference(name, text.partition("\n")[0].lstrip("# "), text) for name, text in texts.items()]


def install_skills(folder: Path) -> list[Path]:
    """Writes each skill to a folder of its own name, with the references that it needs. Returns those folders."""
    further = [each / "SKILL.md" for each in (BUNDLED / "skills").iterdir() if each.is_dir()]
    try:
        return [_install(skill, folder) for skill in (BUNDLED / "SKILL.md", *further)]
    except OSError as error:
        raise TrainsleuthError("cannot_write", path=str(folder), problem=error.strerror) from error


def _install(skill: Traversable, folder: Path) -> Path:
    text = skill.read_text(encoding="utf-8")
    target: Path = folder / re.findall(r"^name: (\S+)$", text, re.MULTILINE)[0]
    (target / "references").mkdir(parents=True, exist_ok=True)
    (target / "SKILL.md").write_text(text, encoding="utf-8")
    for reference in references():
        if f"references/{reference.name}" in text:
            (target / "references" / reference.name).write_text(reference.text, encoding="utf-8")
    return target
