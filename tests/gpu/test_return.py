"""Whether fresh evidence lets a node return."""

import pytest

from tests.support.gpu import (
    BOOT,
    EVERY_GAUGE,
    alerts,
    commands,
    dcgm,
    gist,
    kernel,
    layers,
    node_object,
    outcome,
    smi,
    xid,
)

REBOOTED = kernel(BOOT, "09:30")
PASSED = "| GPU Memory | Pass - All |"
WITHOUT_CARD_3 = (0, 1, 2, 4, 5, 6, 7)
CASES = {
    "rebooted, and every card is back": ([xid(79) + REBOOTED, smi()], True),
    "rebooted, and the card is not back": ([xid(79) + REBOOTED, smi(cards=WITHOUT_CARD_3)], False),
    "rebooted, and two cards are not back": ([xid(79) + REBOOTED, smi(cards=(0, 1, 4, 5, 6, 7))], False),
    "rebooted, and half of the cards are not back": ([xid(79) + REBOOTED, smi(cards=range(4, 8))], False),
    "redeployed to other slots": ([xid(79).replace("5d", "e1") + REBOOTED, smi()], True),
    "fewer cards than an earlier reading": ([REBOOTED, smi("08:00"), smi(cards=range(6))], False),
    "a reading from before the reboot": ([xid(48) + REBOOTED, smi("08:00")], None),
    "a remap is still pending": ([REBOOTED, smi(pending="Yes")], False),
    "no kernel log": ([smi()], None),
    "an odd number of cards": ([REBOOTED, smi(cards=range(7))], None),
    "a failed diagnostic": ([REBOOTED, smi(), "| GPU Memory | Fail - GPU: 3 |"], False),
    "firmware error, then a reading": ([xid(119), smi()], False),
    "firmware error, then a reading and a diagnostic": ([xid(119), smi(), PASSED], True),
    "firmware error after the reading": ([xid(119), smi("08:00"), PASSED], False),
    "a program's fault since": ([REBOOTED + xid(31, at="09:45"), smi()], True),
    "a full scrape": ([dcgm(**EVERY_GAUGE)], True),
    "a default scrape, with no ECC counts or clocks": ([dcgm()], None),
    "a last Xid that hides those before it": ([dcgm(XID_ERRORS=45, **EVERY_GAUGE)], None),
    "a truncated document beside the rest": ([REBOOTED, smi(), node_object()[:-40]], None),
}


@pytest.mark.parametrize(("texts", "met"), CASES.values(), ids=CASES)
def test_the_conditions_for_lifting(given, texts, met):
    verdict = given(*texts)

    assert verdict["gpu_node"]["lift"]["met"] is met
    assert ("conditions for lifting an isolation are met" in verdict["report"]) == (met is True)


def test_a_repaired_node_gets_the_commands_that_return_it(given):
    verdict = given(xid(79) + REBOOTED, smi(), node_object(unschedulable=True, allocatable=7), PASSED)

    assert verdict["summary"].startswith("The fault no longer stands")
    assert commands(verdict, "lift") == ["kubectl uncordon gpu-7"] and "unhealthyDevices.json" in verdict["report"]


@pytest.mark.parametrize(
    "texts", [[xid(79) + REBOOTED, smi(cards=WITHOUT_CARD_3)], [xid(64) + REBOOTED, smi(remap_failed="Yes")]]
)
def test_a_fault_that_outlasts_the_reboot_is_confirmed_and_goes_to_repair(given, texts):
    verdict = given(*texts)

    assert outcome(verdict) == "confirmed" and "repaired or replaced" in verdict["report"]
    assert [card["pci"] for card in verdict["gpu_node"]["cards"]] == ["0000:5d:00"]


@pytest.mark.parametrize("alert", ["GPUThrottled", "GPUDoubleBitECC"])
def test_a_scrape_without_the_telling_metric_refutes_no_alert(given, alert):
    verdict = given(alerts(alert), dcgm(ROW_REMAP_FAILURE=0))

    assert (outcome(verdict), verdict["isolation"]) == ("unconfirmed", "gpu")


def test_a_container_s_fault_is_not_held_against_the_cards(given):
    verdict = given(smi(), "Failed to initialize NVML: Unknown Error")

    assert [each["met"] for each in verdict["gpu_node"]["lift"]["conditions"]] == [None, None, False]


def test_a_lost_peer_is_no_fault_of_this_node_or_its_program(given):
    verdict = given(REBOOTED, smi(), "[rank3]: RuntimeError: Connection closed by peer [10.0.0.1]:1234")

    assert (gist(verdict)[0], layers(verdict)["application"]) == ("none", "partly_checked")
    assert [(each["cause"], each["standing"]) for each in verdict["gpu_node"]["findings"]] == [
        ("network.peer_lost", "note")
    ]
