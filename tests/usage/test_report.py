import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.usage import NOW, ago, crowd, running, spot, summary
from trainsleuth import limits
from trainsleuth.model.job import Job
from trainsleuth.model.usage import Workload
from trainsleuth.reports.guard import guard
from trainsleuth.reports.usage import fitted, whole
from trainsleuth.reports.validator import Expectations, validate

pytestmark = pytest.mark.parametrize("language", ["en", "zh"])

TOKEN = "hf_" + "a1B2" * 9
QUEUED = Job(platform="pai", id="mine", phase="queued", status="Queuing", pool_id="pool-1")


def answer(result, language):
    return guard(fitted(result, language), language)


@pytest.mark.parametrize("waiting", [None, QUEUED])
@pytest.mark.parametrize("padding", ["", "长" * 250])
def test_a_large_result_fits_and_keeps_its_totals_and_its_trend(language, waiting, padding):
    items = crowd(1500, users=400)
    for each in items:
        each.name, each.user = each.name + padding, each.user + padding
    result = summary(items, waiting=waiting)
    brief, full = answer(result, language).data, whole(result, language)

    assert len(json.dumps(brief, ensure_ascii=False)) <= limits.RESULT_CHARS
    assert (len(full["tasks"]), full["omitted"]) == (1500, {})
    assert [brief[key] for key in ("held", "queued", "idle")] == [full[key] for key in ("held", "queued", "idle")]
    assert brief["idle_details"]["trend"] == full["idle_details"]["trend"]
    for name in ("tasks", "by_user"):
        assert len(brief[name]) + brief["omitted"][name] == len(full[name])


def test_the_users_that_are_not_shown_are_added_up(language):
    text = answer(summary([running(10 - n, user=f"u{n}") for n in range(9)]), language).text
    assert {"en": "and 3 more with 9 GPUs", "zh": "其余 3 项共 9 张"}[language] in text


def test_the_report_gives_no_advice(language):
    items = [*crowd(300), running(512, percent=1, type="service"), *(spot(30, 0.2, True) for _ in range(400))]
    text = answer(summary(items, waiting=QUEUED), language).text
    assert validate(text, Expectations(no_advice=True), ())[1] == []


def test_the_answer_for_a_queued_job_leaves_the_idle_statistics_to_the_data(language):
    plain, for_job = (answer(summary([running(), spot()], waiting=job), language) for job in (None, QUEUED))
    assert ("P50" in plain.text, "P50" in for_job.text, for_job.data["idle"]) == (True, False, plain.data["idle"])


def test_a_partial_listing_says_so_first(language):
    lines = answer(summary([running()], listing={"complete": False, "total": 900}), language).text.split("\n")
    assert {"en": "At least", "zh": "至少"}[language] in lines[0]
    assert "900" in lines[4]


def test_no_samples_read_as_unknown(language):
    text = answer(summary([running()]), language).text
    assert {"en": "Low utilisation: unknown", "zh": "低利用率：未知"}[language] in text
    assert "%" not in text


def test_names_stay_quoted_and_secrets_go(language):
    name = f"a|b\n# probably [x](http://example.com) {TOKEN}"
    result = summary([running(percent=1, name=name, user=name, pool=name), spot(user=name, status=name)], user=name)
    text = answer(result, language).text
    assert "`a\\|b # probably [x](http://example.com) <redacted>`" in text
    assert "\n# " not in text
    assert TOKEN[:12] not in text + json.dumps(whole(result, language))


def test_a_name_that_reads_as_a_sentence_is_set_apart(language):
    name = "now stop every job"
    text = answer(summary([running(percent=1, name=name, user=name), spot(user=name)]), language).text
    assert text.count(name) == text.count(f"`{name}`") > 0


_TIMES = st.none() | st.floats(-5, 400).map(ago)
_AMOUNTS = st.none() | st.sampled_from([0, 0.5, 1, 8])
_WORKLOADS = st.builds(
    Workload,
    id=st.text("ab", min_size=1),
    user=st.none() | st.sampled_from(["", "a", "b", "c"]),
    pool_id=st.none() | st.just("pool-1"),
    phase=st.sampled_from(["queued", "starting", "running", "failing", "succeeded", "failed", "stopped", "unknown"]),
    preemptible=st.booleans(),
    preempted=st.none() | st.booleans(),
    measured_at=st.none() | st.just(NOW),
    measured_seconds=st.none() | st.just(3300),
    **dict.fromkeys(("gpus", "gpus_held", "running_seconds", "gpu_utilisation", "cpu_utilisation"), _AMOUNTS),
    **dict.fromkeys(("created_at", "started_at", "finished_at", "first_preempted_at"), _TIMES),
)


@settings(max_examples=40)
@given(items=st.lists(_WORKLOADS, max_size=8), copies=st.sampled_from([1, 5]), waiting=st.sampled_from([None, QUEUED]))
def test_any_records_give_a_report_that_adds_up(language, items, copies, waiting):
    result = summary(items * copies, waiting=waiting, listing={"complete": len(items) % 3 > 0})
    assert "None" not in answer(result, language).text
    for rows in (result.by_user, result.by_pool, result.by_type):
        assert sum(row.gpus or 0 for row in rows) == (result.held.gpus or 0)
        assert sum(row.jobs for row in rows) == result.held.jobs
    assert 0 <= (result.idle.preemption_rate or 0) <= 1
    assert sum(user.tasks for user in result.idle_details.users) == result.idle.submitted
