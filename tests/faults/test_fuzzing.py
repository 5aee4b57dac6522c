"""Our own parsers, on damaged input: each gives an answer that passes the guard, or an error that has its words."""

import asyncio
import copy
import json
import math
import os
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.operations.logs import diagnose_logs
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import PLATFORMS, connect
from trainsleuth.platforms.kubernetes.account import open_account
from trainsleuth.platforms.kubernetes.kubeconfig import find_context
from trainsleuth.platforms.kubernetes.placement import scheduler_groups
from trainsleuth.platforms.moments import moment
from trainsleuth.platforms.pai.values import resources
from trainsleuth.platforms.quantities import quantity
from trainsleuth.platforms.recording import Recording
from trainsleuth.reports.guard import guard, guard_error

RUNS = sorted((Path(__file__).parents[1] / "cases/runs").glob("*/input"))
DEMOS = files("trainsleuth.bundled") / "demos"
# FUZZ_EXAMPLES=5000 makes a longer search.
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")),
    database=None,
    suppress_health_check=list(HealthCheck),
)
CHANCE = st.randoms(use_true_random=True)
ODD_TEXT = (
    *(
        "",
        " ",
        "0",
        "-1",
        "9" * 30,
        "9" * 5000,
        "1e999",
        "nan",
        "²",
        "٣",
        "\0",
        "\ud800",
        "\n",
        "{x}",
        "%s",
        "\\",
        "[",
        "../x",
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-02-30 25:61:61", "2001-01-01T00:00:00Z"),
)
ODD_VALUES = (*ODD_TEXT, None, True, 0, -1, 10**6, 2**63, 10**400, 1e308, 0.5, [], {}, [None], [[]], [{}], {"name": {}})


@contextmanager
def or_a_worded_error():
    try:
        yield
    except TrainsleuthError as error:
        assert error.kind != "withheld"
        assert all(guard_error(error, language).text for language in ("en", "zh"))


def assert_reported(verdict):
    for language in ("en", "zh"):
        answer = guard(verdict, language)
        assert answer.data["broken_rule"] is None
        json.dumps(answer.data, allow_nan=False, ensure_ascii=False).encode()


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        yield from places(each) if isinstance(each, dict | list) else ()


def damaged_tree(tree, chance, most=8):
    """Some values are replaced: by an odd one, or by one from elsewhere in the tree."""
    tree = copy.deepcopy(tree)
    spots = list(places(tree))
    for holder, key in chance.sample(spots, chance.randint(1, most)):
        source, name = chance.choice(spots)
        holder[key] = copy.deepcopy(chance.choice([*ODD_VALUES, *[source[name]] * 10]))
    return tree


def damaged_text(text, chance):
    """Lines are cut, moved or repeated, and numbers replaced."""
    lines = text.split("\n")
    for _ in range(chance.randint(1, 30)):
        line = lines[index := chance.randrange(len(lines))]
        digits = [at for at, char in enumerate(line) if char.isdigit()] or [0]
        at, cut = chance.choice(digits), chance.randint(0, len(line))
        swapped = line[:at] + chance.choice(ODD_TEXT) + line[at + 1 :]
        lines[index] = chance.choice([line[:cut], line[cut:], line * 2, chance.choice(lines), *[swapped] * 4])
    return "\n".join(lines).encode(errors="replace")


@fuzz
@given(chance=CHANCE)
def test_damaged_logs(tmp_path_factory, chance):
    folder = tmp_path_factory.mktemp("logs")
    for path in sorted(chance.choice(RUNS).glob("*.log")):
        (folder / path.name).write_bytes(damaged_text(path.read_text("utf-8", "replace"), chance))
    with or_a_worded_error():
        assert_reported(diagnose_logs([str(folder)], None, matcher=bundled_matcher()))


def demo(name):
    return json.loads((DEMOS / f"{name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ["crashed", "queued", "healthy", "preempted", "kubernetes", "siflow", "rlark"])
@fuzz
@given(chance=CHANCE)
def test_damaged_recordings(tmp_path, name, chance):
    async def replay(recording):
        async with connect(Target(), replay=[recording]) as platform:
            return await diagnose_job(platform, matcher=bundled_matcher())

    document = demo(name)
    if chance.random() < 0.2:
        document = damaged_tree(document, chance, 2)
    else:
        replies = [each["reply"] for each in document["exchanges"]]
        for reply, body in zip(replies, damaged_tree([each.get("body", {}) for each in replies], chance), strict=True):
            reply["body"] = body
    (path := tmp_path / "job.json").write_text(json.dumps(document), encoding="utf-8")
    with or_a_worded_error():
        assert_reported(asyncio.run(replay(Recording.load(path))))


def saved_objects():
    """The Kubernetes demo's job, pods and nodes, as kubectl would save them."""
    kinds = {"pytorchjobs": ("kubeflow.org/v1", "PyTorchJob"), "pods": ("v1", "Pod"), "nodes": ("v1", "Node")}
    items = []
    for exchange in demo("kubernetes")["exchanges"]:
        plural, body = exchange["request"]["action"].split()[-1].partition(".")[0], exchange["reply"].get("body", {})
        if plural in kinds and exchange["reply"]["status"] == 200 and "fieldSelector" not in str(exchange["request"]):
            version, kind = kinds[plural]
            items += [{"apiVersion": version, "kind": kind, **each} for each in body.get("items", [body])]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def test_the_saved_objects_are_diagnosed_while_they_are_whole():
    verdict = diagnose_logs([], json.dumps(saved_objects()), matcher=bundled_matcher())
    assert verdict.cause == "resource.capacity"


@fuzz
@given(chance=CHANCE)
def test_damaged_saved_output(tmp_path, chance):
    if chance.random() < 0.7:
        content = json.dumps(damaged_tree(saved_objects(), chance)).encode()
    else:
        content = damaged_text(yaml.safe_dump(saved_objects()), chance)
    (path := tmp_path / "objects.yaml").write_bytes(content)
    with or_a_worded_error():
        assert_reported(diagnose_logs([str(path)], None, matcher=bundled_matcher()))


@settings(fuzz, max_examples=5 * fuzz.max_examples)
@given(chance=CHANCE)
def test_damaged_kubeconfigs(scratch_home, chance):
    """No request is made, and no plugin is named."""
    server = {"server": "https://127.0.0.1:1", "insecure-skip-tls-verify": True, "certificate-authority": None}
    server |= dict.fromkeys(("certificate-authority-data", "proxy-url", "tls-server-name", "extensions"))
    user = {"token": "t" * 20, "as-groups": ["x"], "auth-provider": {"name": "oidc", "config": {"id-token": "t"}}}
    user |= dict.fromkeys(("tokenFile", "client-certificate-data", "client-key", "username", "password", "as"))
    config = {
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x", "namespace": "x"}}],
        "clusters": [{"name": "x", "cluster": server}],
        "users": [{"name": "x", "user": user}],
    }
    text = yaml.safe_dump(damaged_tree(config, chance, 3))
    (scratch_home / "kubeconfig").write_bytes(damaged_text(text, chance) if chance.random() < 0.2 else text.encode())
    with or_a_worded_error():
        account = asyncio.run(open_account(find_context(None)))
        assert all(value.isascii() and value.isprintable() for value in account.headers.values())
        assert all(account.caller_names())


def spliced(*pieces):
    return st.lists(st.sampled_from([*pieces, *ODD_TEXT]) | st.text(max_size=3), max_size=8).map("".join)


@settings(fuzz, max_examples=10 * fuzz.max_examples)
@given(
    spliced("1", ".", "e", "E9", "+", "Gi", "m", "K", "B", " ", "2026-03-02", "T12:00:00", "Z", "+08:00", "1772452800")
)
def test_any_text_is_a_quantity_or_a_time_or_nothing(text):
    amounts = [quantity(text), *resources(text, text, text).model_dump().values()]
    assert all(amount is None or (math.isfinite(amount) and amount >= 0) for amount in amounts)
    assert (time := moment(text)) is None or time.tzinfo


@settings(fuzz, max_examples=5 * fuzz.max_examples)
@given(spliced(", ", ". ", "3 ", "Insufficient nvidia.com/gpu", "node(s) had taint {a: b}", "preemption: 0/3 nodes"))
def test_any_scheduler_message_gives_groups_that_it_names(text):
    groups = scheduler_groups(f"0/3 nodes are available: 1 {text}")
    assert all(group.size >= 0 and group.reason in text for group in groups)


@pytest.mark.parametrize("platform", [*PLATFORMS, None])
@settings(fuzz, max_examples=3 * fuzz.max_examples)
@given(
    job_id=spliced("/", "job", "llm", "dlc1a2b3c4", "https://pai.console.aliyun.com/", "?jobId=", "&regionId=", "%2F")
)
def test_any_id_is_refused_in_words_where_nothing_is_set_up(platform, job_id):
    async def read():
        async with connect(Target(job_id, platform)) as opened:
            await opened.job()

    with pytest.raises(TrainsleuthError) as caught:
        asyncio.run(read())
    assert guard_error(caught.value, "en").text.encode()
