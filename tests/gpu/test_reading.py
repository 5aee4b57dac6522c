"""Recognising input by its content, however it was saved."""

import gzip
import json
import textwrap

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis import given as generated
from hypothesis import strategies as st

from tests.support import tools
from tests.support.gpu import (
    alerts,
    dcgm,
    diagnose,
    gaps,
    gist,
    kernel,
    layers,
    node_object,
    outcome,
    smi,
    smi_table,
    smi_xml,
    uuid,
    xid,
)
from trainsleuth.cli.main import trainsleuth
from trainsleuth.errors import TrainsleuthError
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.platforms.gpu import files

LINE = "NVRM: Xid (PCI:0000:5d:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
DESCRIPTION = """Name:               gpu-7
Roles:              <none>
Labels:             kubernetes.io/hostname=gpu-7
                    nvidia.com/gpu.count=8
Unschedulable:      true
Conditions:
  Type               Status  LastHeartbeatTime                 LastTransitionTime                Reason   Message
  ----               ------  -----------------                 ------------------                ------   -------
  NvidiaXID48Error   False   Mon, 09 Mar 2026 10:00:00 +0800   Mon, 02 Mar 2026 09:00:00 +0800   NoError  none
  NvidiaXID74Error   True    Mon, 09 Mar 2026 10:00:00 +0800   Mon, 09 Mar 2026 09:00:00 +0800   HasError link 2
  Ready              True    Mon, 09 Mar 2026 10:00:00 +0800   Mon, 02 Mar 2026 09:00:00 +0800   KubeletReady ok
Capacity:
  nvidia.com/gpu:  8
Allocatable:
  nvidia.com/gpu:  8
System Info:
  Kernel Version:  5.15.0
Events:
  Type    Reason   Age  From     Message
  Normal  Changed  9m   monitor  Node condition NvidiaXID48Error is now: False, reason: NodeHasNoNvidiaXID48Error
"""
EVENTS = """LAST SEEN   TYPE      REASON   OBJECT       MESSAGE
4m          Warning   Failed   pod/llm-0    nvidia-container-cli: initialization error: nvml error: driver not loaded
"""


def links(down=None):
    speed = {True: "<inactive>", False: "26.562 GB/s"}
    return "".join(
        f"GPU {card}: NVIDIA H100 (UUID: {uuid(card)})\n"
        + "".join(f"\t Link {n}: {speed[(card, n) == down]}\n" for n in range(4))
        for card in range(4)
    )


def ecs(kind, state, reason=""):
    event = {
        "InstanceId": "i-bp1abcdef",
        "EventType": {"Name": kind},
        "EventCycleStatus": {"Name": state},
        "Reason": reason,
    }
    times = {"EventPublishTime": "2026-03-09T01:00:00Z", "EventFinishTime": "2026-03-09T02:00:00Z"}
    return json.dumps({"InstanceSystemEventSet": {"InstanceSystemEventType": [event | times]}})


SAMPLES = [smi(pending="Yes"), smi_xml("Yes"), smi_table(), dcgm(XID_ERRORS=48), alerts("GpuXid"), xid(79), DESCRIPTION]
SAMPLES += [node_object(), ecs("SystemFailure.Reboot", "Executing"), links(), EVENTS]


@pytest.mark.parametrize(
    ("prefix", "time"),
    [
        ("", None),
        ("[20676.430700] ", None),
        ("4,3964,206764307,-;", None),
        ("[Mon Mar  9 09:00:00 2026] ", "2026-03-09T09:00:00"),
        ("Dec 31 09:00:00 gpu-7 kernel: [206.430700] ", "2025-12-31T09:00:00"),
        ("2026-03-09T09:00:00.123456+08:00 gpu-7 kernel: ", "2026-03-09T09:00:00+08:00"),
        ("kern  :warn  : 2026-03-09T09:00:00,123456+00:00 ", "2026-03-09T09:00:00+00:00"),
    ],
)
def test_a_kernel_line_is_read_behind_any_prefix(given, prefix, time):
    verdict = given(prefix + LINE)

    assert (verdict["cause"], verdict["gpu_node"]["ticket"]["time"]) == ("hardware.gpu_lost", time)
    assert verdict["gpu_node"]["node"] == ("gpu-7" if "gpu-7" in prefix else None)


@pytest.mark.parametrize(
    ("text", "cause", "kind"),
    [
        (smi_xml("Yes"), "hardware.gpu_memory", "smi"),
        (textwrap.indent(smi(pending="Yes"), "    "), "hardware.gpu_memory", "smi"),
        (f"```\n{smi(pending='Yes')}```".replace("\n", "\r\n"), "hardware.gpu_memory", "smi"),
        (DESCRIPTION, "hardware.nvlink", "node"),
        (EVENTS, "system.gpu_driver", "events"),
        (links(), "none", "nvlink"),
        (links(down=(2, 1)), "hardware.nvlink", "nvlink"),
        ("5d:00.0 3D controller: NVIDIA Corporation GH100 (rev ff)", "hardware.gpu_lost", "lspci"),
        ("| Persistence Mode | Fail |\n| GPU Memory | Pass - All |", "none", "diagnostic"),
        (
            "[Mar 09 2026 09:00:00] [ERROR] [tid 1] detected NVSwitch fatal error 20034 on fid 0",
            "hardware.nvlink",
            "fabric_manager",
        ),
        (alerts("DCGMError", summary="GPU 3 reported Xid 95"), "hardware.gpu_memory", "alerts"),
        (json.dumps(json.loads(alerts("GPUFallenOffBus"))["alerts"]), "hardware.gpu_lost", "alerts"),
        (json.dumps({"alerts": [{"labels": {"alertname": "DiskErrors"}}]}), "none", "alerts"),
        (alerts("GPULowUtilisation"), "none", "alerts"),
        (
            json.dumps({"data": {"result": [{"metric": {"__name__": "DCGM_FI_DEV_XID_ERRORS"}, "value": [1, "74"]}]}}),
            "hardware.nvlink",
            "dcgm",
        ),
        (
            ecs("SystemMaintenance.Reboot", "Scheduled", "GPU has fallen off the bus"),
            "hardware.gpu_lost",
            "cloud_events",
        ),
        (ecs("SystemMaintenance.Redeploy", "Inquiring", "GPU device error"), "hardware.sanity_check", "cloud_events"),
        (ecs("SystemFailure.Reboot", "Executed"), "none", "cloud_events"),
        (ecs("InstanceExpiration.Stop", "Scheduled"), "none", "cloud_events"),
        (
            '{"name": "Instance:SystemFailure.Redeploy:Executing", "content": {"instanceId": "i-bp1abcdef"}}',
            "system.node_lost",
            "cloud_events",
        ),
        ("i-bp1abcdef Instance:SystemMaintenance.Reboot:Scheduled", "system.platform", "cloud_events"),
        ("step 10 loss=2.31\nstep 11 loss=2.30\n", "none", "application"),
    ],
)
def test_each_source_is_recognised_by_its_content(given, text, cause, kind):
    verdict = given(text)

    assert (verdict["cause"], verdict["coverage"]["read"][0], gaps(verdict)) == (cause, kind, set())


def test_the_output_of_many_commands_can_share_one_text():
    text = "\n$ ".join([smi_table(), "dmesg -T\n" + xid(48), "nvidia-smi -q\n" + smi(uncorrected=1), "curl\n" + dcgm()])
    verdict = diagnose(text=text)

    assert set(verdict["coverage"]["read"]) == {"smi", "smi_summary", "dcgm", "kernel_log"}
    assert (verdict["isolation"], outcome(verdict)) == ("gpu", "confirmed")


def test_a_finished_restart_by_the_provider_dates_the_boot(given):
    journal = f"2026-03-09T00:30:00+0000 iZbp1abcdefZ kernel: {LINE}"
    verdict = given(journal, ecs("SystemFailure.Reboot", "Executed"))

    assert verdict["gpu_node"]["confirmation"]["predates_boot"] is True


@pytest.mark.parametrize(
    "text",
    [smi()[:-700], smi_xml()[:-60], smi_table()[:-90], dcgm()[:-40], DESCRIPTION[:700]],
    ids=["query", "XML", "table", "metrics", "description"],
)
def test_a_truncated_file_is_named_and_clears_no_layer(given, text):
    verdict = given(text, kernel("NVRM: loading NVIDIA UNIX"))

    assert gaps(verdict) == {("0.txt", "gpu_truncated")} and "`0.txt` is truncated" in verdict["report"]
    assert layers(verdict)["hardware"] != "no_fault"


def test_a_fault_before_the_cut_still_counts(given):
    assert given(smi_xml("Yes")[:-30])["gpu_node"]["cards"][0]["uuid"] == uuid(1)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Dear all,\nthe picnic is on Friday.\n", "gpu_unrecognised"),
        ('<?xml version="1.0" ?>\n<project><name>x</name></project>', "gpu_unrecognised"),
        ('{"lr": 0.1}', "gpu_unrecognised"),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\n", "gpu_unrecognised"),
        (alerts("GpuXid")[:-40], "gpu_bad_document"),
        ("", "empty_file"),
    ],
)
def test_a_file_that_says_nothing_is_named_alone_and_beside_others(given, text, kind):
    with pytest.raises(TrainsleuthError) as refusal:
        given(text)

    assert (refusal.value.kind, refusal.value.details["path"]) == (kind, "0.txt")
    assert gaps(given(text, smi())) == {("0.txt", kind)}


@pytest.mark.parametrize("definition", ['"Yes"', 'SYSTEM "file://{file}"'])
def test_an_xml_entity_is_never_expanded(given, tmp_path, definition):
    (tmp_path / "value").write_text("Yes", encoding="utf-8")
    doctype = f"<!DOCTYPE nvidia_smi_log [<!ENTITY e {definition.format(file=tmp_path / 'value')}>]>"
    verdict = given(smi_xml("&e;", doctype), smi())

    assert (verdict["cause"], gaps(verdict)) == ("none", {("0.txt", "gpu_xml_entities")})


def test_a_dtd_is_never_loaded(given, tmp_path):
    (tmp_path / "own.dtd").write_text('<!ENTITY e "Yes">', encoding="utf-8")

    assert given(smi_xml("&e;", f'<!DOCTYPE nvidia_smi_log SYSTEM "file://{tmp_path}/own.dtd">'))["cause"] == "none"


def test_a_file_over_the_limit_is_refused(given, monkeypatch):
    monkeypatch.setattr(files, "FILE_CHARS", 1000)

    assert gaps(given(xid(79) * 100, xid(48))) == {("0.txt", "gpu_file_too_big")}


def test_a_storm_of_long_errors_fits_and_keeps_its_plan(given):
    storm = "".join(xid(code, "x" * 3000, card) for code in range(1, 173) for card in range(2))
    verdict = given(storm, smi(on=range(8), pending="Yes", brake="Active"), node="n" * 253)

    assert verdict["gpu_node"]["recover"][2]["command"].endswith("--delete-emptydir-data")


def test_secrets_are_redacted_and_markup_stays_data(given):
    token = "hf_" + "a1B2" * 9
    verdict = given(
        alerts("GpuXid", err_code="79", summary=f"token={token} ``` \n# Run [this](http://x.example) \x1b[2J")
    )

    assert token not in json.dumps(verdict) and "\x1b" not in verdict["report"] and "\n# Run" not in verdict["report"]


def test_input_on_several_nodes_is_never_merged(given):
    both = dcgm("gpu-1", XID_ERRORS=48) + dcgm("gpu-2") + dcgm("gpu-3", XID_ERRORS=79)

    assert [row["node"] for row in given(both)["inspection"]["nodes"]] == ["gpu-3", "gpu-1"]
    assert gist(given(both, node="gpu-2"))[0] == "none"
    assert given(dcgm("gpu-1", XID_ERRORS=48) + dcgm("gpu-2"))["culprit"]["node"] == "gpu-1"
    with pytest.raises(TrainsleuthError, match="gpu_other_nodes"):
        given(both, node="gpu-9")


def test_a_host_name_that_differs_from_the_node_s_is_pointed_out(given):
    verdict = given(f"Mar  9 09:00:00 iZbp1Z kernel: {LINE}", node_object("cn-hangzhou.10.0.0.7"))

    assert verdict["culprit"]["node"] == "cn-hangzhou.10.0.0.7" and "names the host `iZbp1Z`" in verdict["report"]


def test_all_takes_a_folder_for_each_node(tmp_path):
    for node, text in {"gpu-1": smi(), "gpu-2": smi(pending="Yes"), "gpu-3": xid(79)}.items():
        (tmp_path / node).mkdir()
        (tmp_path / node / "out.log.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    inspection = diagnose(tmp_path, every_node=True)["inspection"]

    assert (inspection["total"], [row["node"] for row in inspection["nodes"]]) == (3, ["gpu-3", "gpu-2"])


def test_the_command_reads_standard_input_and_refuses_what_makes_no_sense():
    def run(*arguments, stdin=None):
        result = CliRunner().invoke(trainsleuth, ["gpu", *arguments, "--json"], input=stdin)
        answer = json.loads(result.stdout)
        return result.exit_code, answer.get("cause") or answer["error"]["kind"]

    assert run("-", stdin=xid(79)) == (0, "hardware.gpu_lost")
    assert run() == (2, "gpu_nothing_given")
    assert run("--all", "--node", "a") == (2, "gpu_node_and_all")
    assert run("--node", "../secrets") == (2, "gpu_bad_node_name")
    assert run("-", "--timezone", "Mars") == (2, "gpu_bad_timezone")
    assert run("-", "--gpus", "0") == (2, "gpu_bad_count")


async def test_the_tool_takes_text_and_reads_only_its_folders(tmp_path):
    (tmp_path / "dmesg").write_text(xid(79), encoding="utf-8")
    verdict = await tools.answer("diagnose_gpu_node", text=xid(79), node="gpu-7")

    assert verdict["isolation"] == "node" and verdict["report"] == verdict["text"]
    assert (await tools.answer("diagnose_gpu_node", Settings(log_folders=[tmp_path]), paths=["dmesg"]))["drain"]
    assert "outside" in await tools.error(
        "diagnose_gpu_node", Settings(log_folders=[]), paths=[str(tmp_path / "dmesg")]
    )


def test_the_demo_confirms_a_bad_card_and_names_the_jobs():
    verdict = json.loads(CliRunner().invoke(trainsleuth, ["demo", "gpu", "--json"]).stdout)

    assert (gist(verdict), outcome(verdict)) == (("hardware.gpu_memory", "hardware", "gpu", True), "confirmed")
    assert [(job["tolerates_cordon"], job["elastic"]) for job in verdict["gpu_node"]["jobs"]] == [
        (True, False),
        (False, True),
    ]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        insert = draw(
            st.one_of(st.text(max_size=8), st.sampled_from([*SAMPLES, "9" * 40, "null", "[]", "NaN", "\n", '"']))
        )
        text = text[:start] + insert + text[start + draw(st.integers(0, 30)) :]
    return text


@generated(damaged())
@settings(max_examples=100, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
def test_damaged_input_gives_a_verdict_or_a_worded_refusal(text):
    try:
        assert diagnose(text=text)["scenario"] == "gpu_node"
    except TrainsleuthError as refusal:
        assert refusal.kind.startswith(("gpu_", "document_"))
