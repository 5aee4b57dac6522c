import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from trainsleuth import limits
from trainsleuth.catalog.cause import load_causes
from trainsleuth.diagnosis.conclusion import Conclusion
from trainsleuth.errors import TrainsleuthError, internal_error
from trainsleuth.model.base import Phrase
from trainsleuth.model.results import LogsResult
from trainsleuth.model.verdict import Culprit, Evidence
from trainsleuth.reports import vocabulary
from trainsleuth.reports.guard import guard, guard_error
from trainsleuth.reports.wording import load_phrases

TOKEN = "hf_" + "a1B2" * 9


def verdict(cause="runtime.gpu_oom", text="CUDA out of memory", **details):
    evidence = [Evidence(source="train.log", line=3, text=text)]
    return Conclusion(cause, "direct", evidence, Culprit(rank=4, node="gpu-2")).verdict(scenario="failure", **details)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("cause", load_causes())
def test_every_cause_s_report_keeps_the_rules(cause, language):
    answer = guard(verdict(cause, "you might try again, and you should"), language)

    assert answer.data["broken_rule"] is None
    assert "you might try again, and you should" in answer.text
    assert bool(answer.data["next_steps"]) == (cause != "none" and not cause.startswith("resource."))


@pytest.mark.parametrize("key", load_phrases())
def test_every_phrase_has_both_languages_and_no_hedging(key):
    assert load_phrases()[key].keys() == {"en", "zh"}
    for text in load_phrases()[key].values():
        words = re.sub(r"{%.*?%}", "", re.sub(r"{{.*?}}", "DATA", text))
        assert vocabulary.hedging().findall(words) == []
        # These can stand in a report that must hold no advice.
        if key.startswith(("error.", "queue.", "moment.", "obstacle.", "form.", "hang.", "restarts.")):
            assert vocabulary.advice().findall(words) == []


def test_a_report_that_breaks_a_rule_gives_way_to_the_bare_facts():
    advising = verdict("resource.quota")
    advising.next_steps = [Phrase("step.ask_again")]

    answer = guard(advising, "en")

    assert answer.text.startswith("The report was withheld, because it broke the rule `no_advice`.")
    assert (answer.data["broken_rule"], answer.data["cause"], answer.data["next_steps"]) == (
        "no_advice",
        "resource.quota",
        [],
    )
    assert "Ask again" not in answer.text + json.dumps(answer.data)


def test_an_oversized_verdict_is_cut_to_the_limits_and_says_so():
    huge = verdict(affected_pods=[f"pod-{number}" for number in range(5000)])
    huge.evidence *= 300

    answer = guard(huge, "en")

    assert max(len(answer.text), len(json.dumps(answer.data))) <= limits.VERDICT_CHARS
    assert (answer.data["shortened"], answer.data["cause"]) == (True, "runtime.gpu_oom")
    assert "were cut" in answer.text


def test_long_log_lines_are_redacted_before_they_are_cut_and_the_newest_are_kept():
    lines = [f"{number} {'x ' * 90}{TOKEN} {'y' * 9000}" for number in range(100)]

    answer = guard(LogsResult(job_id="j", pod_id="p", lines=lines, truncated=False), "en")

    assert max(len(answer.text), len(json.dumps(answer.data, ensure_ascii=False))) <= limits.RESULT_CHARS
    assert answer.data["lines"][-1].startswith("99 ")
    assert "hf_" not in answer.text


def test_errors_are_redacted_and_a_bug_s_message_is_left_out():
    assert TOKEN not in guard_error(TrainsleuthError("no_such_file", path=f"/x/{TOKEN}"), "en").text
    assert "swordfish" not in guard_error(internal_error(KeyError("swordfish")), "en").text


MARKUP = [
    "`",
    "```",
    "\n",
    "\n# ",
    "[a](http://b.example)",
    "http://b.example",
    "<b>",
    "![i](j)",
    "*",
    "|",
    "\\",
    "~~~",
    " ",
]


@given(st.lists(st.sampled_from(MARKUP) | st.text(max_size=4), max_size=8).map("".join))
@settings(max_examples=150)
def test_outside_text_never_changes_a_report_s_structure(text):
    def structure(outside):
        report = verdict(text=outside, job_id="j", job_name=outside, status=outside)
        report.culprit.pod = outside
        report.evidence[0].source = outside
        tokens = MarkdownIt().parse(guard(report, "en").text)
        marks = [child.type for token in tokens for child in token.children or []]
        return [token.type for token in tokens], [mark for mark in marks if mark not in ("text", "code_inline")]

    assert structure(f"a{text}") == structure("plain")
