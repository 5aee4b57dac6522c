import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.support import faults
from tests.support.faults import FaultProxy
from tests.support.prometheus import cpu_series, gpu_series, pod_labels, running, series
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.usage import Workload
from trainsleuth.platforms.prometheus import account, api
from trainsleuth.platforms.prometheus.client import Prometheus
from trainsleuth.platforms.prometheus.promql import equals, one_of
from trainsleuth.platforms.prometheus.utilisation import RunningPod, add_utilisation, pod_utilisation
from trainsleuth.platforms.recording import Playback, Recorder, Recording, ResolvedTarget
from trainsleuth.reports.guard import guard_error

NOW = datetime(2026, 3, 2, 12, 7, 30, tzinfo=UTC)
AWKWARD = ['a"} or up{b="', "a.b", "axb", "back\\slash", "a|b", "(.*)", "训练😀", "two\nlines"]
PASSWORD, HASH = "correct-horse", "$2b$04$abcdefghijklmnopqrstuuPoaPXzWjiVz4HaNq2LJXksWbO79E.S6"


@pytest.fixture(scope="module")
def address():
    replaced = {"pod": "dcgm-exporter-older"}
    with running(
        [
            *(
                each
                for style in ("exported", "honoured", "old")
                for each in gpu_series("a", style, 40, NOW, style=style)
            ),
            *gpu_series("b", "exported", 90, NOW),
            *gpu_series("a", "eight", 80, NOW, gpus=8),
            *gpu_series("a", "zero", 0, NOW),
            *gpu_series("a", "dozing", lambda ago: 80 if ago > 180 else 4, NOW, minutes=300, style="honoured"),
            *gpu_series("a", "blank", 2147483632, NOW),
            *gpu_series("a", "gone-quiet", 5, NOW - timedelta(minutes=20)),
            *gpu_series("a", "reused", lambda ago: 100 if ago > 30 else 2, NOW),
            *gpu_series("a", "waking", lambda ago: 90 if ago <= 5 else 0, NOW),
            *gpu_series("a", "twin", 10, NOW, cluster="east"),
            *gpu_series("a", "twin", 70, NOW, cluster="west"),
            *gpu_series("a", "moved", 30, NOW, minutes=20),
            series("DCGM_FI_DEV_GPU_UTIL", pod_labels("a", "moved") | replaced, 30, NOW - timedelta(minutes=21)),
            series("DCGM_FI_PROF_GR_ENGINE_ACTIVE", pod_labels("a", "slice"), 0.25, NOW),
            series("DCGM_FI_PROF_GR_ENGINE_ACTIVE", pod_labels("a", "exported"), 0.99, NOW),
            series("DCGM_FI_DEV_FB_USED", pod_labels("a", "honoured", "honoured"), 30_000, NOW),
            series("DCGM_FI_DEV_FB_FREE", pod_labels("a", "honoured", "honoured"), 10_000, NOW),
            cpu_series("a", "exported", 2, NOW),
            cpu_series("a", "exported", 2, NOW, job="scraped-twice"),
            cpu_series("a", "exported", 1, NOW, container="sidecar"),
            cpu_series("a", "exported", 3, NOW, container=""),
            *(series("named", {"value": value}, number, NOW, 1) for number, value in enumerate(AWKWARD)),
        ]
    ) as url:
        yield url


@pytest.fixture(autouse=True)
def configured(address, monkeypatch, scratch_home):
    monkeypatch.setenv(account.ENDPOINT, address)
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)


@pytest.fixture
def proxy(address, monkeypatch, configured):
    with FaultProxy(address) as proxy:
        monkeypatch.setenv(account.ENDPOINT, proxy.url)
        yield proxy


def pod(name, gpus=1, **fields):
    return RunningPod("a", name, gpus, **fields)


async def measure(*pods, deadline=None, **source):
    workload, prometheus = Workload(id="w"), Prometheus(**source)
    try:
        return workload, await add_utilisation(prometheus, [(workload, pods)], NOW, deadline)
    finally:
        await prometheus.close()


async def ask(expression):
    prometheus = Prometheus()
    try:
        return [each.value for each in await prometheus.query(expression, NOW)]
    finally:
        await prometheus.close()


@pytest.mark.parametrize(
    ("name", "percent"),
    {"exported": 40, "honoured": 40, "old": 40, "slice": 25, "moved": 30, "zero": 0}.items(),
)
async def test_a_pod_is_found_under_any_labels(name, percent):
    workload, gaps = await measure(pod(name))
    assert (workload.gpu_utilisation, workload.measured_at, gaps) == (percent, NOW, [])
    assert workload.measured_seconds == 55 * 60


@pytest.mark.parametrize("name", ["never-scraped", "blank"])
async def test_no_samples_is_unknown_and_not_zero(name):
    workload, gaps = await measure(pod(name))
    assert (workload.gpu_utilisation, workload.measured_at) == (None, None)
    assert [gap.kind for gap in gaps] == ["no_gpu_series"]


async def test_pods_count_by_their_gpus():
    workload, _ = await measure(pod("eight", 8), pod("zero", 2))
    assert workload.gpu_utilisation == 64


async def test_a_few_measured_gpus_do_not_speak_for_the_rest():
    workload, _ = await measure(pod("zero"), pod("never-scraped", 8))
    assert workload.gpu_utilisation is None


async def test_cpu_use_is_a_share_of_the_request_and_counts_each_container_once():
    workload, _ = await measure(pod("exported", cpus=12))
    assert workload.cpu_utilisation == pytest.approx(25)


async def test_the_age_is_that_of_the_newest_sample():
    workload, _ = await measure(pod("gone-quiet"))
    assert workload.measured_at == NOW - timedelta(minutes=20)


async def test_an_earlier_pod_of_the_same_name_is_left_out():
    workload, _ = await measure(pod("reused", started_at=NOW - timedelta(minutes=30)))
    assert workload.gpu_utilisation == 2


async def test_the_newest_minutes_are_given_beside_the_mean():
    workload, _ = await measure(pod("waking"))
    assert workload.gpu_utilisation < 10
    assert workload.gpu_utilisation_latest == 90


async def test_a_low_figure_comes_with_its_hourly_history():
    workload, _ = await measure(pod("dozing", started_at=NOW - timedelta(hours=5)))
    assert [percent for _, percent in workload.gpu_history] == pytest.approx([80, 80, 4, 4, 4], abs=1.5)
    assert (await measure(pod("exported")))[0].gpu_history == ()


async def test_one_job_s_pods_have_their_gpu_and_memory_use():
    prometheus = Prometheus()
    found = await pod_utilisation(prometheus, [pod("honoured"), pod("never-scraped")], NOW)
    with pytest.raises(TrainsleuthError, match="no_gpu_series"):
        await pod_utilisation(prometheus, [pod("never-scraped")], NOW)
    await prometheus.close()
    assert [(each.gpu, each.gpu_memory, each.gpu_latest) for each in found] == [(40, 75, 40), (None, None, None)]


async def test_labels_single_out_one_cluster_and_a_replay_needs_no_settings(monkeypatch, tmp_path):
    monkeypatch.setenv(account.LABELS, '{cluster="west"}')
    recorder = Recorder()
    recorder.begin(ResolvedTarget(platform="kubernetes"), NOW)
    live = await measure(pod("twin"), recorder=recorder)
    recorder.save(tmp_path / "r.json")
    monkeypatch.delenv(account.LABELS)
    monkeypatch.delenv(account.ENDPOINT)
    assert live[0].gpu_utilisation == 70
    assert await measure(pod("twin"), playback=Playback(Recording.load(tmp_path / "r.json"))) == live


@pytest.mark.parametrize("value", AWKWARD)
async def test_a_label_value_selects_itself_alone(value):
    assert await ask(f"named{{{equals('value', value)}}}") == [AWKWARD.index(value)]
    assert await ask(f"named{{{one_of('value', [value, 'absent'])}}}") == [AWKWARD.index(value)]


async def test_nan_is_no_value():
    assert await ask("vector(0) / 0") == []


@pytest.mark.parametrize("ending", ["/", "/graph", "/api/v1", "/api/v1/query"])
async def test_an_address_copied_from_the_browser_works(address, monkeypatch, ending):
    monkeypatch.setenv(account.ENDPOINT, f" {address}{ending}\n")
    assert await ask("vector(1)") == [1]


@pytest.mark.parametrize(
    ("variable", "value", "kind"),
    [
        (account.ENDPOINT, "", "no_prometheus"),
        (account.ENDPOINT, "prometheus:9090", "bad_endpoint"),
        (account.ENDPOINT, "http://me:hunter2hunter2@127.0.0.1:9", "bad_endpoint"),
        (account.ENDPOINT, "{address}/elsewhere", "not_prometheus"),
        (account.TOKEN, "two\nlines of token", "prometheus_bad_token"),
        (account.LABELS, "a} or up{b=c", "prometheus_bad_labels"),
    ],
)
async def test_a_wrong_setting_is_one_gap_that_names_it(address, monkeypatch, variable, value, kind):
    monkeypatch.setenv(variable, value.replace("{address}", address))
    workload, (gap,) = await measure(pod("exported"))
    assert (workload.gpu_utilisation, gap.kind) == (None, kind)
    for language in ("en", "zh"):
        assert variable in guard_error(TrainsleuthError(kind, **gap.reason.values), language).text


async def test_basic_authentication(monkeypatch):
    with running([], web_config=f"basic_auth_users:\n  reader: {HASH}\n") as url:
        monkeypatch.setenv(account.ENDPOINT, url)
        with pytest.raises(TrainsleuthError, match="prometheus_denied"):
            await ask("vector(1)")
        monkeypatch.setenv(account.USERNAME, "reader")
        monkeypatch.setenv(account.PASSWORD, PASSWORD)
        assert await ask("vector(1)") == [1]


async def test_a_token_is_sent_and_never_echoed(proxy, monkeypatch):
    monkeypatch.setenv(account.TOKEN, "plainwordsonly")
    proxy.inject(faults.status(422, {"status": "error", "error": "no tenant for plainwordsonly"}))
    _, (gap,) = await measure(pod("exported"))
    assert proxy.requests[0].headers["authorization"] == "Bearer plainwordsonly"
    assert gap.message == "no tenant for <redacted>"


async def test_passing_faults_change_nothing(proxy):
    calm = await measure(pod("exported", cpus=4))
    proxy.flaky(0.4, seed=1)
    assert await measure(pod("exported", cpus=4)) == calm
    assert proxy.injected


@pytest.mark.parametrize("fault", ["throttle", "unavailable", "login_page", "reset", "stall", "oversized", "malformed"])
async def test_a_lasting_fault_is_a_gap(proxy, impatient, fault):
    proxy.inject(getattr(faults, fault))
    workload, gaps = await measure(pod("zero"))
    assert workload.gpu_utilisation is None
    assert gaps


async def test_the_deadline_ends_the_wait(proxy):
    proxy.inject(faults.stall)
    _, gaps = await measure(pod("zero"), deadline=asyncio.get_running_loop().time() + 0.05)
    assert [gap.kind for gap in gaps] == ["deadline"]


async def test_a_partial_answer_is_reported(proxy):
    proxy.inject(faults.edited(lambda data, _: data | {"warnings": ["a store did not answer"]}))
    workload, gaps = await measure(pod("exported"))
    assert (workload.gpu_utilisation, [gap.kind for gap in gaps]) == (40, ["prometheus_partial"])


_ANY = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["NaN", "+Inf", "1", "x", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["value", "values", "metric"]), inner),
)


@given(_ANY)
def test_any_series_is_refused_or_has_usable_samples(fields):
    try:
        points = api.Series.model_validate(fields).values
    except ValidationError:
        return
    assert all(datetime.fromtimestamp(time, UTC) and abs(value) < float("inf") for time, value in points)
