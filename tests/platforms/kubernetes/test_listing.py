"""Which job is meant, and which jobs a filter selects."""

import asyncio
import getpass

import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes import users
from tests.support.kubernetes.calls import GPU_OOM, PEER_LOST, ago, answer, ask, command, diagnose, refusal
from trainsleuth.model.job import JobFilter
from trainsleuth.platforms.kubernetes.people import caller_names, is_among
from trainsleuth.platforms.recording import Recorder

ECC = GPU_OOM.rpartition("\n")[0] + "\nRuntimeError: CUDA error: uncorrectable ECC error encountered"


def submitted(kube, name, hours_ago, **labels):
    job = bed.pytorch_job(kube, name, create_pods=False, labels=labels)
    job.backdate(ago(hours=hours_ago))
    return job.mark("Failed", at=ago(hours=hours_ago - 1))


def names(*filters):
    return [each["name"] for each in answer("jobs", *filters)["jobs"]]


def test_without_a_name_the_callers_newest_job_is_chosen_and_replayed(kube, tmp_path):
    submitted(kube, "older", 9, **{"arena.kubeflow.org/username": kube.user.name})
    submitted(kube, "newer", 7, **{"skypilot-user": getpass.getuser()})
    submitted(kube, "theirs", 5, user="someone")
    submitted(kube, "nobodys", 3)
    assert names("--mine") == ["newer", "older"]
    assert answer("diagnose", "--user", "SOMEONE")["job_name"] == "theirs"
    live = command("diagnose", "--record", tmp_path / "job.json")
    kube.kubeconfig.unlink()
    assert f"{kube.namespace}/pytorchjob/newer" in live
    assert command("diagnose", "--replay", tmp_path / "job.json") in live


def test_where_no_job_bears_the_callers_name_those_that_name_nobody_are_theirs(kube):
    assert refusal("diagnose")[0] == "no_own_job"
    submitted(kube, "nobodys", 5)
    submitted(kube, "theirs", 3, user="someone")
    assert names("--mine") == ["nobodys"]
    assert "name nobody are taken as yours" in command("jobs", "--mine")
    verdict = diagnose(None)
    assert (verdict["job_name"], "name nobody are taken as yours" in verdict["report"]) == ("nobodys", True)
    assert names("--user", "another") == []


def test_a_user_is_also_read_from_an_annotation_and_from_the_pod_template(kube):
    kube.sign_in(users.viewer(kube))
    annotated = bed.batch_job(kube, "annotated", suspend=True)
    annotated.patch(metadata={"annotations": {"arena.kubeflow.org/username": kube.user.name}})
    bed.batch_job(kube, "template", suspend=True, spec={"template": {"metadata": {"labels": {"owner": "li"}}}})
    assert (names("--mine"), names("--user", "li@example.com")) == (["annotated"], ["template"])


def test_two_addresses_are_one_user_only_when_they_are_equal():
    assert [is_among(user, ["Li@a.example"]) for user in ("li", "li@a.example", "li@b.example", None)] == [
        *(True, True, False, False)
    ]


@pytest.mark.parametrize("token", ["plain", "a.b.c", "a.W10.c", "a.\u00e9.c", "a.eyJzdWIiOjN9.c"])
def test_credentials_that_hold_no_name_leave_the_login_name(token):
    assert caller_names([], token, b"no certificate") == [getpass.getuser()]


def test_a_name_finds_the_job_that_was_generated_from_it(kube, tmp_path):
    submitted(kube, "llm-sft-x7k2p", 5)
    submitted(kube, "llm-sft-eval", 3)
    for name in ("llm-sft", "LLM_SFT", f"{kube.namespace}/llm-sft"):
        assert answer("diagnose", name)["job_name"] == "llm-sft-x7k2p"
    live = command("diagnose", "llm sft eval", "--record", tmp_path / "job.json")
    assert command("diagnose", "--replay", tmp_path / "job.json") in live
    submitted(kube, "llm-sft-b4n9q", 2)
    kind, message = refusal("diagnose", "llm-sft")
    assert (kind, "llm-sft-x7k2p" in message, "llm-sft-b4n9q" in message) == ("no_such_name", True, True)


def test_jobs_are_filtered_by_name_and_by_the_period_in_which_they_existed(kube):
    submitted(kube, "llm-old", 50)
    submitted(kube, "vit", 5)
    bed.pytorch_job(kube, "llm-waits", create_pods=False).backdate(ago(days=30))
    assert names("--name", "LLM") == ["llm-old", "llm-waits"]
    assert names("--since", "1d") == ["vit", "llm-waits"]
    assert names("--since", "3d", "--until", "1d") == ["llm-old", "llm-waits"]


def test_a_node_selects_the_jobs_with_a_pod_there_in_a_fixed_number_of_requests(kube):
    here, there = (bed.node(kube, gpus=64).name for _ in range(2))

    def listed():
        recorder = Recorder()
        listing = ask(
            lambda platform: platform.list_jobs(JobFilter(node=here, since=ago(days=7)), 50), recorder=recorder
        )
        return {job.name: job.phase for job in listing.jobs}, len(recorder.exchanges)

    small = {"gpus": 1, "container": {"resources": {"requests": {"cpu": "1"}}}}
    for number, build in enumerate((bed.pytorch_job, bed.train_job, bed.ray_job)):
        build(kube, f"here-{number}", nodeName=here, **small).run()
    bed.pod(kube, "bare", nodeName=here, **small).exit(1)
    bed.pytorch_job(kube, "there", nodeName=there, **small).run()
    found, requests = listed()
    assert found == {"here-0": "running", "here-1": "running", "here-2": "running", "bare": "failed"}
    for number in range(3, 9):
        bed.pytorch_job(kube, f"here-{number}", nodeName=here, **small)
    found, more_requests = listed()
    assert (len(found), more_requests) == (10, requests)
    assert refusal("jobs", "--node", "a,spec.nodeName!=b")[0] == "bad_node_name"


def test_a_viewer_lists_a_hidden_kind_by_its_pods(kube):
    bed.nodes(kube, 2)
    bed.pytorch_job(kube, "hidden").run()
    kube.sign_in(users.viewer(kube))
    assert [(each["name"], each["status"], each["gpus"]) for each in answer("jobs")["jobs"]] == [
        ("hidden", "Running", 16)
    ]


def test_several_jobs_on_one_platform_keep_their_own_events_logs_and_queue(kube):
    bed.node(kube)
    runs, waits = bed.pod(kube, "runs").run().log("step 1"), bed.pytorch_job(kube, "waits", pods=1)
    waits.pods()[0].await_unschedulable()

    async def read(platform):
        first, second = await asyncio.gather(platform.job(runs.id), platform.job(waits.id))
        said = await asyncio.gather(*(platform.job_events(job, 50) for job in (first, second)))
        facts = await asyncio.gather(*map(platform.queue_facts, (first, second)))
        log = await platform.pod_log(first, first.pods[0], 10)
        return [each.items[0].message for each in said], [each.holders for each in facts], log.lines

    said, holders, lines = ask(read)
    assert ("/runs to gpu-0" in said[0], "waits-master-0" in said[1], lines[0].endswith("step 1")) == (True,) * 3
    assert (holders[0], [each.user for each in holders[1]]) == (None, [runs.id])


def test_a_nodes_history_counts_the_jobs_that_blame_it_and_those_that_were_only_there(kube):
    bed.node(kube)
    for name, log in [("ecc", ECC), ("lost", PEER_LOST), ("fine", None), ("today", ECC)]:
        job = bed.pytorch_job(kube, name, pods=1)
        job.run()[0].log(log or "done").exit(1 if log else 0)
        job.mark("Failed" if log else "Succeeded")
    history = diagnose(job)["node_history"]
    short = [sorted(each.rpartition("/")[2] for each in history[key]) for key in ("culprit_in", "present_in")]
    assert (history["node"], short, history["complete"]) == ("gpu-0", [["ecc"], ["fine", "lost"]], True)
