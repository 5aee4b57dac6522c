"""A phrase that breaks a wording rule withholds the whole report, in a case that no other test need reach."""

import re

import pytest
import rtoml

from trainsleuth.bundled import BUNDLED
from trainsleuth.reports import vocabulary

# These never appear beside a `resource.*` cause.
ADVISING = ("step.", "remedy.", "launch.", "image.")


@pytest.mark.parametrize("name", ["rlark", "first_run", "registry"])
def test_no_phrase_hedges_and_no_fact_advises(name):
    phrases = rtoml.loads((BUNDLED / "prompts" / "phrases" / f"{name}.toml").read_text(encoding="utf-8"))
    texts = [
        (key, re.sub(r"{%.*?%}", "", each[language])) for key, each in phrases.items() for language in ("en", "zh")
    ]
    assert [text for _, text in texts if vocabulary.hedging().search(text)] == []
    assert [text for key, text in texts if not key.startswith(ADVISING) and vocabulary.advice().search(text)] == []
