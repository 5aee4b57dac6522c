import re
from importlib.resources import files

import pytest
from playwright.sync_api import sync_playwright

from tests.support.programs import require
from tests.support.usage import crowd, queued, running, spot, summary
from trainsleuth.model.job import Job
from trainsleuth.reports.dashboard.page import dashboard
from trainsleuth.reports.usage import whole
from trainsleuth.reports.wording import load_phrases

TOKEN = "hf_" + "a1B2" * 9
MARKUP = "</script><img src=x onerror=alert(1)><!-- **b** `c` {count} $& \"'"
ITEMS = [
    running(16, percent=80, name="big", user="ana"),
    running(8, percent=2, history=[2] * 6, name="asleep", user="bo", type="notebook", pool="dev"),
    running(2, name="unseen", user="bo"),
    queued(32, name="next", user="cy"),
    *(spot(150, 2, True, user="di") for _ in range(3)),
    spot(20, 4, user="ed", pool="dev"),
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's dashboard offline. Any request, dialogue, error or refusal by its policy fails the test."""
    page, file, trouble = browser.new_page(offline=True), tmp_path / "usage.html", []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda happening: trouble.append(happening))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))

    def open_page(result, language="en"):
        file.write_text(dashboard(result, whole(result, language), language), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def figures(page, tab="all_tasks"):
    return page.locator(f"#{tab} .card .value").all_text_contents()


def names(page, panel="tasks"):
    return page.locator(f"#{panel} .task div:first-child").all_text_contents()


def test_the_first_tab_shows_the_totals_and_what_has_not_ended(show):
    page = show(summary(ITEMS))
    assert figures(page) == ["26", "32", "8", "39.2"]
    assert (names(page), names(page, "low")) == (["big", "asleep", "unseen", "next"], ["asleep"])
    assert page.locator("#by_user .share").all_text_contents() == ["ana161 task", "bo102 tasks"]
    assert not page.locator("#idle_tasks").is_visible()


def test_filters_narrow_the_rows_and_the_totals(show):
    page = show(summary(ITEMS))
    page.select_option("[name=user]", label="bo")
    assert (names(page), figures(page)[0]) == (["asleep", "unseen"], "10")
    page.fill("[name=search]", "UNS")
    assert (names(page), figures(page)) == (["unseen"], ["2", "0", "unknown", "unknown"])
    page.click("[name=reset]")
    page.click("#by_pool >> text=dev")
    page.select_option("[name=state]", label="All")
    assert len(names(page)) == 2


def test_a_column_sorts_both_ways_with_unknown_last(show):
    page = show(summary(ITEMS))
    page.click("#tasks th >> text=GPU use")
    assert names(page) == ["big", "asleep", "unseen", "next"]
    page.click("#tasks th >> text=GPU use")
    assert names(page) == ["asleep", "big", "unseen", "next"]
    page.click("#tasks th[data-key=task] button")
    assert names(page) == ["asleep", "big", "next", "unseen"]


def test_the_idle_tab_has_its_figures_charts_and_filters(show):
    page = show(summary(ITEMS))
    page.click("role=tab[name='Idle tasks']")
    assert figures(page, "idle_tasks") == ["4", "80", "2h 30m", "2h 0m", "3 / 4", "75%"]
    bars = [bar.bounding_box()["height"] for bar in page.locator("rect.submitted").all()]
    assert (len(bars), bars[1] / bars[12]) == (14, pytest.approx(3, abs=0.05))
    assert page.locator("#trend_preemption circle").count() == 2
    page.select_option("[name=period]", label="Last 24 hours")
    assert figures(page, "idle_tasks") == ["1", "32", "4h 0m", "–", "0 / 1", "0%"]
    page.select_option("[name=period]", label="Whole period")
    page.select_option("[name=where]", label="Pool · main")
    page.click("#users >> text=di")
    assert page.locator("#tasks").is_visible()
    assert len(names(page)) == 3


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_row_is_there_and_the_page_agrees_with_the_analysis(show, language):
    result = summary(crowd(2000, users=40))
    page = show(result, language)
    low = result.low_utilisation
    expected = [result.held.gpus, result.queued.gpus, low.gpus, low.gpu_hours_wasted]
    assert [float(text.replace(",", "")) for text in figures(page)] == pytest.approx(expected, abs=0.1)
    page.select_option("[name=state]", index=4)
    page.click("#tasks [name=next]")
    assert re.findall(r"[\d,]+", page.inner_text("#tasks .pager")) == ["26", "50", "2,000"]
    assert not re.search(r"\b(undefined|null|NaN|object)\b|[{}]", page.text_content("main"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_names_stay_text_and_secrets_go(show):
    odd = dict.fromkeys(("id", "name", "user", "pool", "status", "kind", "region", "instance_type"), MARKUP)
    job = Job(platform="pai", id=f"j{MARKUP}", pool_id=MARKUP, status=MARKUP, phase="queued")
    items = [running(percent=1, **odd), spot(**odd), spot(name=TOKEN, user=TOKEN, pool=TOKEN)]
    page = show(summary(items, waiting=job))
    assert names(page) == names(page, "low") == names(page, "waiting") == [MARKUP]
    assert f"j{MARKUP}" in page.inner_text("#waiting h2")
    assert MARKUP in page.locator("#users .link").all_text_contents()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert TOKEN not in page.content()


def test_an_empty_or_partial_listing_is_said(show):
    assert figures(show(summary([]))) == ["0"] * 4
    page = show(summary([running()], listing={"complete": False, "total": 900}))
    assert "1 of 900 tasks were read" in page.inner_text(".banner")


def test_every_label_is_used():
    folder = files("trainsleuth.reports.dashboard")
    source = "".join(
        each.read_text(encoding="utf-8") for each in folder.iterdir() if each.name.endswith((".js", ".py"))
    )
    labels = [key.rpartition(".")[2].removeprefix("by_") for key in load_phrases() if key.startswith("dashboard.")]
    # The types and the checks are named by the data.
    unused = {label for label in labels if not re.search(rf"\b{label}\b", source)}
    assert unused <= {"training", "notebook", "service", "other", "size", "communication", "replicas"}
