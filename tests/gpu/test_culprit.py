"""What a job's verdict says of the culprit's node, on a platform that shows no nodes."""

import asyncio
from datetime import datetime

from tests.support import tools
from tests.support.pai import make_job

CRASH = ["Traceback (most recent call last):", '  File "train.py", line 8, in <module>', "    run()"]


def failed_with(pai, error):
    job = pai.add(make_job("Failed"))
    job.log("master-0", [*CRASH, f"RuntimeError: {error}"], datetime.fromisoformat(job.wire["GmtFinishTime"]))
    return asyncio.run(tools.answer("diagnose_job", job_id=job.id))


def test_a_hardware_fault_adds_a_ticket_in_a_few_lines(pai):
    verdict = failed_with(pai, "CUDA error: uncorrectable NVLink error detected during the execution")
    added = verdict["report"][verdict["report"].index("**Layer:**") : verdict["report"].index("AIMaster")]

    assert (verdict["layer"], verdict["isolation"], verdict["drain"]) == ("hardware", "node", True)
    assert verdict["gpu_node"]["ticket"]["zone_known"] and added.count("\n") <= 10


def test_a_program_s_own_cuda_error_isolates_nothing_and_adds_no_line(pai):
    verdict = failed_with(pai, "CUDA error: device-side assert triggered")

    assert (verdict["layer"], verdict["isolation"], verdict["drain"], verdict["gpu_node"]) == (
        "application",
        "none",
        False,
        None,
    )


def test_another_failure_says_nothing_of_the_node(pai):
    verdict = failed_with(pai, "shapes cannot be multiplied")

    assert (verdict["layer"], verdict["isolation"], verdict["gpu_node"]) == (None, None, None)
