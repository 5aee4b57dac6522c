"""The links, commands and reports in the docs and skills are real."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from trainsleuth.cli.main import trainsleuth
from trainsleuth.platforms.pai import routes

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("references/*.md")])
SKILLS = sorted(ROOT.glob("skills/*/SKILL.md"))


def read(path):
    return path.read_text(encoding="utf-8")


def broken_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", read(page))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    return [target for target in targets if not (page.parent / target).exists()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_s_links_and_commands_exist(page):
    assert broken_links(page) == []
    for quoted in re.findall(
        r"(?m)(?:^|`)trainsleuth ([a-z][^`#\n|]*)", "\n".join(re.findall(r"(?s)```sh.*?```|`[^`\n]+`", read(page)))
    ):
        command, words = trainsleuth, shlex.split(quoted)
        while isinstance(command, click.Group) and words:
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= flags, quoted


@pytest.mark.parametrize(("readme", "language"), [("README.md", "en"), ("README.zh.md", "zh")])
def test_the_readme_opens_with_a_real_report(readme, language):
    shown = re.search(r"(?s)````markdown\n(.*?)````", read(ROOT / readme))[1]

    assert shown == CliRunner().invoke(trainsleuth, ["demo", "crashed", "--lang", language]).stdout


def test_the_ram_policy_permits_exactly_the_calls_that_are_made():
    policy = json.loads(re.search(r"(?s)```json(.*?)```", read(ROOT / "references/ram-policies.md"))[1])

    assert set(policy["Statement"][0]["Action"]) == {routes.ram_action(route) for route in routes.ROUTES}


def test_the_installed_skills_are_valid_and_self_contained(tmp_path):
    CliRunner().invoke(trainsleuth, ["skill", "install", str(tmp_path)], catch_exceptions=False)

    assert {skill.name for skill in tmp_path.iterdir()} == {"trainsleuth", *(page.parent.name for page in SKILLS)}
    for skill in tmp_path.iterdir():
        subprocess.run([Path(sys.executable).with_name("agentskills"), "validate", skill], check=True)
    assert [(page.name, link) for page in tmp_path.rglob("*.md") for link in broken_links(page)] == []
    assert {page.name for page in tmp_path.glob("*/references/*")} == {page.name for page in ROOT.glob("references/*")}
