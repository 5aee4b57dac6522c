"""Files that `make regenerate` writes must be current."""

import pytest

from scripts.regenerate import ROOT, causes_page, tool_list


@pytest.mark.parametrize(("name", "language"), [("causes.md", "en"), ("causes.zh.md", "zh")])
def test_the_cause_pages_match_the_catalogue(name, language):
    assert (ROOT / "references" / name).read_text(encoding="utf-8") == causes_page(language)


async def test_the_tools_match_their_reviewed_snapshot():
    assert (ROOT / "tests/mcp_server/tools.json").read_text(encoding="utf-8") == await tool_list()
