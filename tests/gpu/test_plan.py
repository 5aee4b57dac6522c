"""Confirmation, recovery, the return to service and the ticket."""

import json
import re
import shlex
import subprocess

import pytest

from tests.support.gpu import BOOT, alerts, commands, dcgm, gist, journal, kernel, node_object, outcome, smi, uuid, xid

PLUGIN = "I0309 09:00:00.000000       1 main.go:132] "
DETECTED = node_object(conditions=[("NvidiaXID79Error", "True", "")])
OUTCOMES = {
    "one line": ([xid(48)], "unconfirmed"),
    "the kernel and the card agree": ([xid(48), smi(uncorrected=1)], "confirmed"),
    "the card's own record": ([smi(remap_failed="Yes")], "confirmed"),
    "a detector repeats the kernel": ([xid(79), DETECTED], "unconfirmed"),
    "an alert repeats its metric": ([alerts("GpuXid", err_code="79"), dcgm(XID_ERRORS=79)], "unconfirmed"),
    "one slow reading": ([smi(brake="Active")], "unconfirmed"),
    "two slow readings": ([smi("09:00", brake="Active"), smi("10:00", brake="Active")], "confirmed"),
    "slow, then not": ([smi("09:00", brake="Active"), smi("10:00")], "false_alarm"),
    "well, then slow": ([smi("09:00"), smi("10:00", brake="Active")], "unconfirmed"),
    "before the boot in the same log": ([xid(79) + kernel(BOOT, "09:30")], "false_alarm"),
    "before the boot in another file": ([xid(79), "2026-03-09 09:30:00\n"], "false_alarm"),
    "after the boot": ([kernel(BOOT, "08:00") + xid(79)], "unconfirmed"),
    "after the boot, newest line first": ([xid(79) + kernel(BOOT, "08:00")], "unconfirmed"),
    "the kernel's version is no boot": ([xid(79) + BOOT], "unconfirmed"),
    "on both sides of a boot": ([xid(79) + kernel(BOOT, "09:30") + xid(79, at="10:00")], "confirmed"),
    "the same log twice": ([(kernel(BOOT, "08:00") + xid(79)) * 2], "unconfirmed"),
    "a boot repairs no failed remap": ([xid(64) + kernel(BOOT, "09:30")], "unconfirmed"),
    "the lost card is back": ([xid(79), smi("10:00")], "false_alarm"),
    "the card was there before": ([xid(79), smi("08:00")], "unconfirmed"),
    "only the other cards are there": ([xid(79), smi("10:00", cards=(0, 1, 2, 4, 5, 6, 7))], "confirmed"),
    "reset since": ([xid(48), smi("10:00", ever=1)], "false_alarm"),
    "not reset since": ([xid(48), smi("10:00", pending="Yes")], "confirmed"),
    "the plugin came up": (
        [PLUGIN + "invalid device discovery strategy\n" + PLUGIN + "Registered device plugin for x"],
        "false_alarm",
    ),
    "a resolved alert": ([alerts("GpuXid", "resolved", err_code="79")], "false_alarm"),
    "an alert on the power cap": ([alerts("GPUPowerCapThrottling")], "false_alarm"),
    "an alert on corrected errors": ([alerts("GPUSingleBitECCErrors")], "false_alarm"),
    "a throttle alert over a power cap": ([alerts("GPUThrottled"), dcgm(CLOCKS_EVENT_REASONS=4)], "false_alarm"),
    "a throttle alert over an idle card": ([alerts("GPUThrottled"), smi(idle="Active")], "unconfirmed"),
    "a throttle alert over heat": ([alerts("GPUThrottled"), smi(thermal="Active")], "confirmed"),
    "an alert on a program's Xid": ([alerts("GpuXid", err_code="45")], "false_alarm"),
    "a colleague repeats the kernel": ([xid(79), "gpu-7 had Xid 79 last night"], "unconfirmed"),
    "not ready, and ready again": (
        [node_object(unschedulable=True), "9m Normal NodeNotReady node/gpu-7 Node gpu-7 status is now: NodeNotReady"],
        "false_alarm",
    ),
    "a reboot is no fault": (["1m Warning Rebooted node/gpu-7 Node gpu-7 has been rebooted, boot id: 12"], None),
    "a container's cards do not refute a loss": (
        [node_object(), "Xid 79 at 2026-03-09 09:00:00", smi("10:00", cards=range(2))],
        "unconfirmed",
    ),
    "no alarm at all": ([smi()], None),
}


@pytest.mark.parametrize(("texts", "expected"), OUTCOMES.values(), ids=OUTCOMES)
def test_the_outcome_of_confirmation(given, texts, expected):
    verdict = given(*texts)

    assert outcome(verdict) == expected
    if expected == "false_alarm":
        assert gist(verdict) == ("none", None, "none", False)
        assert verdict["gpu_node"]["recover"] == [] and commands(verdict, "lift")[0].startswith("kubectl uncordon")


def test_times_in_an_unknown_zone_are_not_ordered_until_the_zone_is_given(given):
    lost = journal("NVRM: Xid (PCI:0000:5d:00): 79, GPU has fallen off the bus.")

    assert "which came first. `--timezone` decides it" in given(lost, smi("10:00"))["report"]
    assert outcome(given(lost, smi("10:00"), timezone="Asia/Shanghai")) == "false_alarm"
    assert outcome(given(lost, smi("10:00"), timezone="+12:00")) == "unconfirmed"


def test_a_reset_comes_after_the_checkpoint_and_the_drain_and_both_are_marked(given):
    steps = given(xid(48), smi("08:00"), node="gpu-7")["gpu_node"]["recover"]

    assert [(step["command"], step["disruptive"]) for step in steps] == [
        ("nvidia-bug-report.sh", False),
        ("kubectl get pods -A --field-selector spec.nodeName=gpu-7", False),
        ("kubectl drain gpu-7 --ignore-daemonsets --delete-emptydir-data", True),
        (f"nvidia-smi --gpu-reset -i {uuid(3)}", True),
        ("dcgmi diag -r 3", False),
    ]


def test_a_node_with_one_card_withheld_is_cordoned_before_the_checkpoints(given):
    verdict = given(smi(pending="Yes"), node_object(providerID="cn-hangzhou.i-bp1abc"))

    assert commands(verdict, "recover")[:2] == ["nvidia-bug-report.sh", "kubectl cordon gpu-7"]


def test_the_report_says_why_a_card_s_fault_takes_out_the_node(given):
    report = given(node_object(conditions=[("NvidiaXID48Error", "True", "")]))["report"]

    assert "the node, as no source names the card. **Drain:** yes, once confirmed." in report


def test_the_container_layer_is_repaired_without_a_drain(given):
    verdict = given("nvidia-container-cli: mount error: file exists", node="gpu-7")

    assert commands(verdict, "isolate") == ["kubectl cordon gpu-7"]
    assert not any(step["disruptive"] for step in verdict["gpu_node"]["recover"])


def test_xid_95_takes_a_reboot_unless_mig_is_on(given):
    assert "systemctl reboot" in commands(given(xid(95)), "recover")
    assert "systemctl reboot" not in commands(given(xid(95), smi("08:00", mig="Enabled")), "recover")


def test_a_fault_that_a_reboot_did_not_cure_goes_to_repair(given):
    verdict = given(xid(79) + kernel(BOOT, "09:30") + xid(79, at="10:00"))

    assert "repaired or replaced" in verdict["report"] and "systemctl reboot" not in commands(verdict, "recover")


def test_a_card_is_withheld_on_ack_and_its_node_is_cordoned_elsewhere(given, tmp_path):
    [listing] = commands(given(smi(pending="Yes"), node_object(providerID="cn-hangzhou.i-bp1abc")), "isolate")
    elsewhere = given(smi(pending="Yes"), node_object(providerID="aws:///us-east-1a/i-0abc"))
    in_scratch = ["sh", "-c", listing.replace("/etc/nvidia-device-plugin/", "")]

    assert [subprocess.run(in_scratch, cwd=tmp_path).returncode == 0 for _ in range(2)] == [True, False]
    assert json.loads((tmp_path / "unhealthyDevices.json").read_text(encoding="utf-8")) == {"uuid": [uuid(3)]}
    assert commands(elsewhere, "isolate") == ["kubectl cordon gpu-7"]


@pytest.mark.parametrize("name", ["gpu 7; touch x", "$(id)", "a'b`c`", "x" * 253])
def test_a_node_s_name_is_one_word_in_every_command(given, name):
    verdict = given(dcgm(host=name, XID_ERRORS=79), context="my cluster")
    printed = [each for part in ("isolate", "recover", "lift") for each in commands(verdict, part) if "kubectl" in each]

    assert len(printed) == 4
    for command in printed:
        assert {name, f"spec.nodeName={name}"} & set(shlex.split(command))
        assert "--context=my cluster" in shlex.split(command) and command in verdict["report"]


def test_a_name_that_reads_as_an_option_is_not_printed_in_a_command(given):
    assert commands(given(dcgm(host="--all", XID_ERRORS=79)), "isolate") == ["kubectl cordon NODE"]


def test_the_ticket_has_the_job_node_card_time_and_evidence(given):
    verdict = given(xid(48), smi("08:00"), node="gpu-7", job="dlc1abc", timezone="+08:00")
    ticket = re.search(r"(?s)\*\*Ticket.*?```text\n(.*?)\n```", verdict["report"])[1]

    assert ticket.split("\n") == [
        "Fault: Xid 48: double-bit ECC error",
        "Job: dlc1abc",
        "Node: gpu-7",
        f"Card: GPU 3 (0000:5d:00), {uuid(3)}",
        "Time: 2026-03-09T09:00:00+08:00",
        "Evidence: " + xid(48).strip(),
    ]
    assert "in the zone of the node's own clock" in given(xid(48))["report"]
    assert given(xid(31))["gpu_node"]["ticket"] is None


@pytest.mark.parametrize(
    ("platform", "words"),
    [
        ("pai", "AIMaster"),
        ("siflow", "blocklist"),
        ("rlark", "nodeSelector"),
        ("slurm", "--exclude=gpu-7"),
        ("kubernetes", "NotIn"),
    ],
)
def test_the_ticket_gives_the_platform_s_way_to_avoid_the_node(given, platform, words):
    assert words in given(xid(79), node="gpu-7", platform=platform)["gpu_node"]["ticket"]["avoid"]


def test_the_ticket_names_only_the_cards_of_its_fault(given):
    assert given(xid(79) + xid(74, card=1))["gpu_node"]["ticket"]["card"] == "GPU 0000:5d:00"
