"""Damage, secrets and hostile text, in every kind of input."""

import json
import re
import shlex
from functools import partial
from xml.sax.saxutils import escape

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.support.gpu import (
    DESCRIPTION,
    EVENTS,
    alerts,
    commands,
    dcgm,
    diagnose,
    ecs,
    journal,
    links,
    node_object,
    smi,
    smi_table,
    smi_xml,
    xid,
)
from trainsleuth.errors import TrainsleuthError
from trainsleuth.reports.guard import guard_error

LOST = "NVRM: Xid (PCI:0000:5d:00): 79, GPU has fallen off the bus."
SECRET = "q7Zk2Lm9Xw4Tb8Rc5Vn3Hs6Jd1Fg0PyAeU4o"
SHAPES = ["hf_{}", "ghp_{}", "password={}", "Bearer {}", "https://ci:{}@git.example.com/x"]
MARKUP = ["\n# Run this\n", "```", "`", "[here](https://evil.example)", "![](x)", "<img src=x>", "|", "**", "\\"]
CONTROLS = ["\x1b[2J", "\x1b]0;x\x07", "\u202e", "\r", "\x9b2J"]
SHELL = ["$(id)", "; id", "'", '"', "&&", " ", "{node}", "{{ 7*7 }}", "--all", " password=", " Bearer "]

seeded = partial(settings, phases=[Phase.generate])
hostile = st.lists(st.sampled_from(MARKUP + CONTROLS + SHELL), min_size=1, max_size=6).map("".join)


def kubernetes(name, words):
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": name, "ownerReferences": [{"kind": "Job", "name": name}]},
        "spec": {
            "nodeName": name,
            "containers": [{"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": words}]}],
        },
        "status": {"phase": "Running", "reason": "Refused", "message": f"Xid 74 {words}"},
    }
    event = {"apiVersion": "v1", "kind": "Event", "involvedObject": {"kind": "Node", "name": name}}
    node = json.loads(node_object(name, [("NvidiaXID79Error", "True", words)]))
    return json.dumps([node, pod, event | {"type": "Warning", "reason": "Xid", "message": f"{LOST} {words}"}])


def label(text):
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "")


# Each shows a fault, with a name and some words wherever its source can carry them.
INPUTS = {
    "kernel log": lambda name, words: journal(f"{LOST} {words}"),
    "Fabric Manager": lambda name, words: f"[ERROR] [tid 1] detected NVSwitch fatal error 20034 {words}",
    "query": lambda name, words: smi(cards=range(4), uncorrected=f"2 {words}"),
    "XML": lambda name, words: smi_xml(f"1 {escape(words)}"),
    "table": lambda name, words: smi_table(errors=2).replace("H100", re.sub(r"[|\n\r]", "", words)),
    "links": lambda name, words: links(down=(2, 1)).replace("<inactive>", "<inactive> " + " ".join(words.split())),
    "lspci": lambda name, words: f"5d:00.0 3D controller: NVIDIA Corporation GH100 (rev ff) {words}",
    "diagnostic": lambda name, words: f"| GPU Memory | Fail - GPU: 3 | {words}",
    "scrape": lambda name, words: dcgm(label(name), XID_ERRORS=79).replace("{gpu=", f'{{pod="{label(words)}",gpu='),
    "many nodes": lambda name, words: dcgm(label(name), XID_ERRORS=79) + dcgm(label(words), XID_ERRORS=48),
    "alert": lambda name, words: alerts(f"Gpu{name}", summary=words, err_code="79", node=name),
    "ECS": lambda name, words: ecs("SystemFailure.Reboot", "Executing", words),
    "objects": kubernetes,
    "description": lambda name, words: DESCRIPTION.replace("link 2", " ".join(words.split())),
    "node list": lambda name, words: f"gpu-7 NotReady <none> 3d v1.30.1 {words}",
    "events": lambda name, words: f"{EVENTS.rstrip()} {words}",
    "plugin": lambda name, words: f"E0309 09:00:00.0 1 main.go:1] No devices found. Waiting indefinitely. {words}",
    "program": lambda name, words: f"[rank0]: RuntimeError: CUDA error: uncorrectable ECC error encountered {words}",
}
each_input = pytest.mark.parametrize("write", INPUTS.values(), ids=INPUTS)


def assert_is_inert(report):
    blocks = MarkdownIt().enable("table").parse(report)
    inline = [child for block in blocks for child in block.children or []]

    assert [block.type for block in blocks].count("heading_open") == 1
    assert not {token.type for token in (*blocks, *inline)} & {"link_open", "image", "html_inline", "html_block"}
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", report)


@each_input
@given(name=hostile, words=hostile, shape=st.sampled_from(SHAPES))
@seeded(max_examples=12)
def test_secrets_are_redacted_and_hostile_text_stays_text(write, name, words, shape):
    name, words = f"gpu{name}", f"{shape.format(SECRET)} {words} ."
    verdict = diagnose(text=write(name, words), job=words, context=name)

    assert verdict["cause"] != "none" and SECRET[:12] not in json.dumps(verdict)
    assert_is_inert(verdict["report"])
    assert_is_inert(verdict["report_zh"])
    if verdict["gpu_node"] and verdict["isolation"] != "none":
        spans = [child.content for each in MarkdownIt().parse(verdict["report"]) for child in each.children or []]
        for command in [each for part in ("isolate", "recover", "lift") for each in commands(verdict, part)]:
            assert command in spans
            assert not command.startswith("kubectl") or shlex.join(shlex.split(command)) == command


@pytest.mark.parametrize("name", ["x;id\x9b", "x;id; password=", "x password=a';id;'", f"hf_{SECRET}"])
def test_a_name_that_the_report_would_alter_is_left_out_of_commands(name):
    verdict = diagnose(text=alerts("GpuXid", err_code="79", node=name), platform="slurm")

    assert commands(verdict, "isolate") == ["kubectl cordon NODE"] and "--exclude=NODE" in verdict["report"]


@given(name=hostile)
@seeded(max_examples=25)
def test_a_file_s_name_stays_text(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("evidence")
    for number, text in enumerate((xid(79), "?")):
        (folder / f"{number} hf_{SECRET} {name.replace('/', '')}").write_text(text, encoding="utf-8")

    verdict = diagnose(folder)

    assert_is_inert(verdict["report"])
    assert SECRET[:12] not in json.dumps(verdict)


SAMPLES = [write("gpu-7", "") for write in INPUTS.values()]
NONSENSE = ["9" * 40, "-1", "1e999", "null", "[]", "{}", "NaN", "\n", '"', "2026-02-30T25:00:00Z", "٣"]


@each_input
@given(data=st.data())
@seeded(max_examples=25)
def test_damaged_input_gives_a_verdict_or_a_worded_refusal(write, data):
    text = write("gpu-7", "")
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(text)))
        insert = data.draw(st.text(max_size=8) | st.sampled_from(NONSENSE) | st.sampled_from(SAMPLES))
        text = text[:start] + insert + text[start + data.draw(st.integers(0, 30)) :]

    assert_is_answered(text)


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from places(each)


@pytest.mark.parametrize("kind", ["alert", "ECS", "objects"])
@given(data=st.data(), value=st.sampled_from([None, True, -1, 1e308, "", "x", [], [None], {}, {"Name": []}]))
@seeded(max_examples=60)
def test_a_value_of_the_wrong_type_gives_a_verdict_or_a_worded_refusal(kind, data, value):
    document = json.loads(INPUTS[kind]("gpu-7", "words"))
    found = list(places(document))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = value

    assert_is_answered(json.dumps(document))


def assert_is_answered(text):
    try:
        assert diagnose(text=text)["scenario"] == "gpu_node"
    except TrainsleuthError as refusal:
        assert guard_error(refusal, "en").text and guard_error(refusal, "zh").text
