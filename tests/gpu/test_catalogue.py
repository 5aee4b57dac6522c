import re
from pathlib import Path
from typing import get_args

import pytest

from trainsleuth.catalog.cause import load_causes
from trainsleuth.catalog.gpu_faults import Remedy, cause_fault, load_faults, xid_meaning
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.catalog.signature import bundled_signatures, compiled
from trainsleuth.reports.vocabulary import hedging
from trainsleuth.reports.wording import load_phrases

TABLES = ("xids", "sxids", "readings", "messages", "alerts", "cloud_events")
# What NVIDIA's catalogue, which ends at 172, lists as unused. Older drivers raise 61.
UNUSED = {*range(1, 8), 9, 10, 12, *range(14, 25), *range(26, 31), *range(33, 37), 42, 47, *range(49, 54)}
UNUSED |= {*range(55, 60), 65, 73, 81, 87, 90, 91, 108, *range(111, 119), *range(122, 126), 138}
IN_USE = set(range(1, 174)) - UNUSED


def test_every_xid_in_use_has_a_meaning():
    assert {code for code in range(1, 174) if xid_meaning(code).fault.cause == "unknown"} == UNUSED


def test_the_guide_s_93_sxids_are_listed_once():
    codes = [code for fault in load_faults("sxids") for code in fault.codes]

    assert len(codes) == len(set(codes)) == 93


def test_log_analysis_gives_an_xid_the_same_cause():
    for code in IN_USE - {154}:
        fault = xid_meaning(code).fault
        signature = bundled_matcher().match(f"NVRM: Xid (PCI:0000:3b:00): {code}, pid=1").signature
        if fault.severity == "fault" or signature.cause not in (None, "unknown"):
            assert signature.cause == fault.cause, code


@pytest.mark.parametrize("table", TABLES)
def test_entries_name_real_causes_signatures_and_gauges(table):
    signatures = {None, *(each.id for each in bundled_signatures())}
    gauges = {each.gauge for each in load_faults("readings")}
    for fault in load_faults(table):
        assert fault.cause in load_causes() and fault.signature in signatures and set(fault.shown_by) <= gauges
        assert fault.cause != "none" or fault.severity != "fault"
        assert fault.meaning is None or not hedging().search(fault.meaning["en"] + fault.meaning["zh"])
        assert fault.pattern is None or compiled(fault.pattern)


def test_every_cause_below_the_application_has_a_plan():
    assert [
        name for name, each in load_causes().items() if each.layer != "application" and not cause_fault(name, "")
    ] == []


def test_every_remedy_has_a_step():
    assert {f"gpu.step.{remedy}" for remedy in get_args(Remedy)} <= load_phrases().keys()


def test_the_reference_gives_every_xid_the_catalogue_s_layer_and_isolation():
    page = (Path(__file__).parents[2] / "references/gpu-faults.md").read_text(encoding="utf-8").partition("## SXid")[0]
    documented = {}
    for codes, layer, isolation in re.findall(r"(?m)^\| (\d[^|]*) \|[^|]+\| (\w+) \| (\w+) \|", page):
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", codes):
            documented |= dict.fromkeys(range(int(first), int(last or first) + 1), (layer, isolation))

    faults = {code: xid_meaning(code).fault for code in IN_USE}
    isolations = {"process": "none", "card": "gpu", "node": "node"}
    assert documented == {
        code: (fault.in_layer if fault.severity == "fault" else "note", isolations[fault.scope])
        for code, fault in faults.items()
    }
