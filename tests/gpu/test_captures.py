"""Captures from public repositories, where a checkout has them."""

from pathlib import Path

import pytest

from tests.support.gpu import diagnose, gaps, gist

CAPTURES = Path(__file__).parents[3] / "shared/cases/gpu-nodes"
HEALTHY = ("none", None, "none", False)
EXPECTED = {
    **dict.fromkeys(("p400-418.xml", "t4-515.xml", "a10g-515.xml", "a100-535-mig.xml", "rtx3060-570.xml"), HEALTHY),
    **dict.fromkeys(("rtx4000ada-595.xml", "h200-590-load.txt", "rtx4090x8-535-unknown-error-field.txt"), HEALTHY),
    **dict.fromkeys(("dcgm-t4.prom", "fabricmanager-sxid12028.log"), HEALTHY),
    "a10-535-remap-pending.txt": ("hardware.gpu_memory", "hardware", "gpu", True),
    "h100x8-535-power-brake.txt": ("hardware.gpu_throttled", "hardware", "node", True),
    "h100x8-535-one-card-slow.txt": ("hardware.gpu_throttled", "hardware", "gpu", True),
    "table-525-err.txt": ("unknown", "hardware", "gpu", False),
    "dmesg-xid119.log": ("system.gpu_driver", "driver", "node", True),
}

pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason="the captures are not part of the project")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_capture_gets_its_answer_and_is_quoted_as_it_stands(name):
    verdict, lines = diagnose(CAPTURES / name), (CAPTURES / name).read_text(encoding="utf-8").split("\n")

    assert gist(verdict) == EXPECTED[name]
    # That capture was cut down to one of its four cards.
    assert gaps(verdict) == ({(name, "gpu_some_cards")} if name == "a100-535-mig.xml" else set())
    assert all(each["text"] in lines[each["line"] - 1] for each in verdict["evidence"])


def test_the_one_slow_card_is_named():
    [card] = diagnose(CAPTURES / "h100x8-535-one-card-slow.txt")["gpu_node"]["cards"]

    assert (card["index"], card["pci"]) == (2, "0000:75:00")
