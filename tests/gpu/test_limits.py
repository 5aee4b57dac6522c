"""Input past a limit is refused in words, and the largest answers keep their plan."""

import gzip
import json

import pytest

from tests.support.gpu import (
    BOOT,
    alerts,
    commands,
    dcgm,
    diagnose,
    gaps,
    kernel,
    node_object,
    smi,
    smi_table,
    uuid,
    xid,
)
from trainsleuth import limits
from trainsleuth.errors import TrainsleuthError
from trainsleuth.platforms.gpu import files


def test_a_file_that_unpacks_past_the_limit_is_named_beside_the_others(tmp_path):
    (tmp_path / "kern.log.gz").write_bytes(gzip.compress(b"a\n" * 2**20) * (files.FILE_CHARS // 2**21 + 1))
    (tmp_path / "dmesg").write_text(xid(48), encoding="utf-8")

    assert gaps(diagnose(tmp_path)) == {("kern.log.gz", "gpu_file_too_big")}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("x" * (limits.PASTED_LOG_CHARS + 1), "text_too_long"),
        ("".join(f'DCGM_FI_DEV_XID_ERRORS{{UUID="{uuid(n)}"}} 79\n' for n in range(129)), "gpu_too_many_cards"),
        (smi_table() * 501, "gpu_too_many_reports"),
        (json.dumps(json.loads(alerts("GpuXid"))["alerts"] * 501), "gpu_too_many_reports"),
        ("apiVersion: v1\nitems: " + "[" * 200 + "]" * 200, "document_expands"),
    ],
    ids=["text", "cards", "readings", "alerts", "depth"],
)
def test_input_past_a_limit_is_refused(text, kind):
    with pytest.raises(TrainsleuthError, match=kind):
        diagnose(text=text)


def test_alerts_on_other_matters_do_not_count(given):
    others = json.dumps([{"labels": {"alertname": "DiskFull"}}] * 600)

    assert given(others, xid(79))["cause"] == "hardware.gpu_lost"


def test_too_many_different_errors_are_named(given):
    verdict = given("".join(xid(code, card=card) for code in range(1, 101) for card in range(6)))

    assert gaps(verdict) == {("0.txt", "gpu_too_many_errors")}


def test_errors_of_earlier_boots_make_room_for_the_present_one(given):
    verdict = given((xid(79) + kernel(BOOT, "09:30")) * 600 + xid(48, at="10:00"))

    assert (verdict["cause"], gaps(verdict)) == ("hardware.gpu_memory", set())


def test_a_storm_of_long_errors_with_many_jobs_and_gaps_fits_and_keeps_its_plan(tmp_path):
    node = "n" * 253
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"{number}".ljust(253, "p"), "namespace": "t" * 63},
            "spec": {
                "nodeName": node,
                "tolerations": [{"operator": "Exists"}],
                "containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}],
            },
            "status": {"phase": "Running"},
        }
        for number in range(40)
    ]
    storm = "".join(xid(code, "x" * 3000, card) for code in range(1, 173) for card in range(2))
    texts = [storm, smi(on=range(8), pending="Yes", brake="Active"), node_object(node), json.dumps(pods), *["?"] * 30]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}".ljust(200, "f")).write_text(text, encoding="utf-8")

    verdict = diagnose(tmp_path, job="j" * 300)

    drain = f"kubectl drain {node} --ignore-daemonsets --delete-emptydir-data"
    assert drain in commands(verdict, "recover") and drain in verdict["report"]
    assert f"not listed here: {40 - len(verdict['gpu_node']['jobs'])}." in verdict["report"]


def test_an_inspection_of_many_long_names_fits_and_counts_them_all(given):
    verdict = given("".join(dcgm(f"{number}".ljust(253, "n"), XID_ERRORS=79) for number in range(100)))

    assert (verdict["inspection"]["faulty"], verdict["inspection"]["to_isolate"]) == (100, 100)
    assert f"not listed: {100 - len(verdict['inspection']['nodes'])}." in verdict["report"]
