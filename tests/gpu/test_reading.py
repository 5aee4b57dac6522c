"""Recognising input by its content, however it was saved."""

import gzip
import json
import textwrap

import pytest
import yaml

from tests.support.gpu import (
    DESCRIPTION,
    EVENTS,
    alerts,
    commands,
    dcgm,
    diagnose,
    ecs,
    gaps,
    gist,
    kernel,
    layers,
    links,
    node_object,
    outcome,
    smi,
    smi_table,
    smi_xml,
    uuid,
    xid,
)
from trainsleuth.errors import TrainsleuthError

LINE = "NVRM: Xid (PCI:0000:5d:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."


@pytest.mark.parametrize(
    ("prefix", "time"),
    [
        ("", None),
        ("[20676.430700] ", None),
        ("4,3964,206764307,-;", None),
        ("[Mon Mar  9 09:00:00 2026] ", "2026-03-09T09:00:00"),
        ("Dec 31 09:00:00 gpu-7 kernel: [206.430700] ", "2025-12-31T09:00:00"),
        ("[一 3月  9 09:00:00 2026] ", "2026-03-09T09:00:00"),
        ("3月 09 09:00:00 gpu-7 kernel: ", "2026-03-09T09:00:00"),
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
        ('{"alerts": [{"labels": {"alertname": null}}]}', "gpu_unrecognised"),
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


@pytest.mark.parametrize(
    "around", ["$ kubectl get -o json\n{}\n$ ", "From the console:\n```json\n{}\n```\nThanks", "{}\n"]
)
@pytest.mark.parametrize("write", [json.dumps, lambda data: json.dumps(data, indent=2)], ids=["compact", "indented"])
def test_json_among_other_output_is_read_as_a_document(given, around, write):
    finished = write(json.loads(ecs("SystemFailure.Reboot", "Executed")))
    verdict = given(around.format(finished) + smi())

    assert (verdict["cause"], set(verdict["coverage"]["read"]), gaps(verdict)) == (
        "none",
        {"cloud_events", "smi"},
        set(),
    )


@pytest.mark.parametrize(("status", "cause"), [("False", "hardware.gpu_memory"), ("True", "hardware.gpu_lost")])
def test_yaml_after_a_prompt_is_read_as_a_document(given, status, cause):
    node = yaml.safe_dump(json.loads(node_object(conditions=[("NvidiaXID79Error", status, "")])))
    verdict = given(f"$ kubectl get node gpu-7 -o yaml\n{node}root@gpu-7:~# dmesg -T\n{xid(48)}")

    assert (verdict["cause"], verdict["gpu_node"]["node"], gaps(verdict)) == (cause, "gpu-7", set())


def test_a_list_of_nodes_blames_only_the_one_that_is_down(given):
    listing = "NAME STATUS ROLES AGE VERSION\ngpu-7 Ready <none> 3d v1.30.1\ngpu-9 NotReady <none> 3d v1.30.1\n"

    assert given(listing, smi(), node="gpu-7")["cause"] == "none"
    assert given(listing)["culprit"]["node"] == "gpu-9"


def test_a_pod_s_event_is_not_put_on_the_node_of_the_row_above(given):
    other = "9m          Normal    Starting   node/gpu-9   Starting kubelet.\n8m Normal Starting node/gpu-8 Starting.\n"
    heading, row = EVENTS.splitlines(keepends=True)

    assert given(heading + other + row)["culprit"] is None


def test_an_instance_id_is_not_taken_for_the_node_s_name_in_a_command(given):
    verdict = given(ecs("SystemMaintenance.Reboot", "Scheduled"))

    assert commands(verdict, "isolate") == ["kubectl cordon NODE"]
    assert verdict["gpu_node"]["confirmation"]["check"]["command"].endswith("--InstanceId i-bp1abcdef")
