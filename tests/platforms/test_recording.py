import asyncio
import json
import socket
import zipfile
from datetime import timedelta

import pytest

from tests.support.pai import JOB_ID, KEY_ID, NOW, QUOTA_ID, SECRET, Answer, make_diagnosis, make_job, make_quota
from tests.support.pai.calls import failure, opened, read_job
from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import JobFilter
from trainsleuth.platforms import recording
from trainsleuth.platforms.recording import Recorder, Recording


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.json"


@pytest.fixture
async def saved(pai, path):
    pai.add(make_job())
    await record(path, read_only_job)
    return path


async def read_only_job(platform):
    return await platform.job()


async def record(path, reading, **options):
    recorder = Recorder()
    async with opened(recorder=recorder, **options) as platform:
        result = await reading(platform)
    recorder.save(path, note="Synthetic.")
    return result


async def replay(path, reading):
    async with opened(None, now=None, replay=[Recording.load(path)]) as platform:
        return await reading(platform)


async def everything(platform, order=list):
    job = await platform.job()
    logs = await asyncio.gather(*(platform.pod_log(job, pod, 100) for pod in order(job.pods)), return_exceptions=True)
    return (
        platform.now,
        job,
        sorted(map(repr, logs)),
        await platform.job_events(job, 50),
        await platform.pod_events(job, job.pods[0], 20),
        await platform.logged_since(job, job.pods[0], platform.now - timedelta(minutes=5)),
        await platform.sanity_checks(job),
        await platform.utilisation(job),
        await platform.queue_facts(job),
        await platform.list_jobs(JobFilter(), 50),
    )


def busy_job(pai):
    job = pai.add(make_job(pods=6, quota=QUOTA_ID))
    pai.add(make_quota()).diagnoses[JOB_ID] = make_diagnosis("UserLimit", unschedulable={"OutOfGPU": ["n1"]})
    for index, pod in enumerate(["master-0", "worker-0", "worker-1", "worker-2"]):
        job.log(pod, [f"step {step}" for step in range(300)], NOW - timedelta(minutes=index**2))
    job.sanity_round(NOW - timedelta(hours=1))
    job.utilisation("master-0", NOW, 90, 70)
    return job


@pytest.mark.parametrize("keeps", ["head", "tail"])
async def test_a_replay_in_another_order_equals_the_live_run_without_credentials_or_a_socket(
    pai, path, monkeypatch, keeps
):
    pai.keeps = keeps
    busy_job(pai)
    pai.refuse("GetPodLogs", 403, "Forbidden.RAM", pod="worker-3")
    pai.inject("GetPodLogs", Answer(manner="reset"), pod="worker-4")
    live = await record(path, everything)
    for name in pai.env():
        monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "socket", None)
    assert await replay(path, lambda platform: everything(platform, reversed)) == live


async def test_a_timeout_is_recorded_and_replayed(pai, path, impatient):
    pai.inject("GetJob", Answer(manner="stall"))
    recorder = Recorder()
    live = await failure(recorder=recorder)
    recorder.save(path)
    replayed = await failure(replay=[Recording.load(path)])
    assert (replayed.kind, replayed.details) == ("timeout", live.details)


async def test_a_request_made_twice_replays_both_outcomes(pai, path):
    async def twice(platform):
        with pytest.raises(TrainsleuthError, match="permission_denied"):
            await platform.job()
        return await platform.job()

    pai.add(make_job())
    pai.refuse("GetJob", 403, "Forbidden.RAM", times=1)
    assert await record(path, twice) == await replay(path, twice)


async def test_the_file_holds_the_clock_the_target_and_no_address(pai, saved):
    text = saved.read_text(encoding="utf-8")
    document = json.loads(text)
    assert document.pop("exchanges")[0]["request"] == {
        "action": "GetJob",
        "path": f"/api/v1/jobs/{JOB_ID}",
        "query": {"NeedDetail": "true"},
    }
    assert document == {
        "format_version": 1,
        "note": "Synthetic.",
        "now": "2026-03-02T12:00:00Z",
        "target": {"platform": "pai", "job_id": JOB_ID, "region": "cn-hangzhou"},
    }
    assert not any(value in text for value in (KEY_ID, SECRET, "127.0.0.1"))


async def test_no_planted_secret_reaches_a_recording_or_the_model(pai, path):
    bare, told = "planted", "HF_TOKEN=planted1"
    container = {"Env": [{"Name": "A", "Value": bare}], "Command": [bare], "Args": [bare]}
    role = {"AssumeUserInfo": {"AccessKeyId": bare, "SecurityToken": bare}, "Policy": bare, "RoleArn": bare}
    job = busy_job(pai)
    job.restarted(NOW - timedelta(hours=1), "worker-4", told, told)
    job.wire["RestartRecord"][0]["RestartFailReason"] = told
    job.wire["RestartRecord"][0]["DetailErrorInfoList"][0]["DetailErrorMsg"] = told
    job.wire.update(
        Envs={"A": bare},
        CustomEnvs=[{"Key": "A", "Value": bare}],
        RoleSystemEnvs={"Worker": {"A": bare}},
        SystemEnvs={"A": bare},
        UserCommand=bare,
        UserScript=bare,
        ThirdpartyLibs=[bare],
        CredentialConfig={"CredentialConfigItems": [{"Roles": [role]}]},
        DataSources=[{"Uri": bare}],
        Description=bare,
        DisplayName=told,
        ReasonMessage=json.dumps({"overview": f'{told} "password": "planted"'}),
        FieldOfTheFuture=bare,
    )
    job.wire["Settings"].update(AdvancedSettings={"A": bare}, Tags={"A": bare}, ErrorMonitoringArgs="--token planted1")
    job.wire["JobSpecs"][0].update(
        UserCommand=bare,
        ImageConfig=dict.fromkeys(["Username", "Password", "Auth", "DockerRegistry"], bare),
        ExtraPodSpec={
            "InitContainers": [container],
            "SideCarContainers": [container],
            "Lifecycle": {"PostStart": {"Exec": {"Command": [bare]}}},
            "PodAnnotations": {"A": bare},
        },
    )
    key = [f"-----{edge} PRIVATE KEY-----" for edge in ("BEGIN", "END")]
    job.log("master-0", [told, key[0], bare * 9, bare, key[1]], NOW, every=0)
    job.event(NOW, told)
    job.event(NOW, told, "master-0")
    job.sanity_round(NOW, "DeviceCheck", told)
    pai.refuse(
        "ListNodes", 403, "Forbidden", told, Recommend=bare, AccessDeniedDetail={"EncodedDiagnosticMessage": bare}
    )
    result = await record(path, everything)
    assert bare not in repr(result) + path.read_text(encoding="utf-8")
    assert result[1].reason_message == 'HF_TOKEN=<redacted> "password": "<redacted>"'


@pytest.mark.parametrize("keeps", ["head", "tail"])
@pytest.mark.parametrize("limit", [1, 30])
async def test_a_smaller_limit_is_served_from_the_recorded_reply(pai, path, keeps, limit):
    async def log(platform):
        job = await platform.job()
        return await platform.pod_log(job, job.pods[0], limit)

    pai.keeps = keeps
    busy_job(pai)
    await record(path, everything)
    replayed = await replay(path, log)
    assert replayed.lines == [f"step {step}" for step in range(300 - limit, 300)]
    assert (replayed.truncated, replayed.reaches_end) == (True, True)


async def test_a_request_that_was_not_recorded_says_so(saved):
    with pytest.raises(TrainsleuthError) as caught:
        await replay(saved, lambda platform: platform.list_jobs(JobFilter(), 5))
    assert (caught.value.kind, caught.value.details["action"]) == ("not_recorded", "ListJobs")


async def test_the_job_id_chooses_among_recordings(pai, saved, tmp_path):
    pai.add(make_job(job_id="dlcother"))
    await record(tmp_path / "other.json", read_only_job, job_id="dlcother")
    both = [Recording.load(saved), Recording.load(tmp_path / "other.json")]
    assert (await read_job("dlcother", replay=both)).id == "dlcother"
    unnamed, absent = await failure(None, replay=both), await failure("dlcabsent", replay=both)
    assert (unnamed.kind, absent.kind) == ("replay_needs_job", "job_not_recorded")
    assert unnamed.details["recorded"] == absent.details["recorded"] == f"{JOB_ID}, dlcother"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_copy_in_another_encoding_opens_the_same(saved, tmp_path, encoding):
    copy = tmp_path / "copy.json"
    copy.write_text(saved.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert Recording.load(copy) == Recording.load(saved)


def test_a_recording_loads_from_package_data(saved, tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        archive.write(saved, "job.json")
        loaded = Recording.load(zipfile.Path(archive, "job.json"))
    assert (loaded.job_id, loaded.note) == (JOB_ID, "Synthetic.")


def edit(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


async def test_a_recording_is_redacted_again_on_load(saved):
    edit(saved, "llm-pretrain", "\\u001b[2Jpassword=swordfish")
    assert (await replay(saved, read_only_job)).name == "password=<redacted>"


async def test_a_recordings_region_cannot_alter_the_links(saved):
    edit(saved, "cn-hangzhou", "x)[click](y")
    assert (await failure(replay=[Recording.load(saved)])).kind == "bad_region"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"", "recording_not_json"),
        (b'{"format_version": 1, "exch', "recording_not_json"),
        (b"\x89PNG\r\n", "recording_not_json"),
        (b"[" * 900, "recording_not_json"),
        (b"[1]", "recording_foreign"),
        (b'{"log": {"version": "1.2"}}', "recording_foreign"),
        (b'{"format_version": 2, "unheard_of": 1}', "recording_newer"),
        (b'{"format_version": 1}', "recording_damaged"),
        (b" " * 1001, "recording_too_big"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_usable_recording_is_named_for_its_fault(path, monkeypatch, content, kind):
    monkeypatch.setattr(recording, "RECORDING_BYTES", 1000)
    path.write_bytes(content)
    with pytest.raises(TrainsleuthError, match=kind):
        Recording.load(path)


async def test_paths_that_cannot_be_used_are_named_for_their_fault(pai, path, tmp_path):
    with pytest.raises(TrainsleuthError, match="recording_missing"):
        Recording.load(path)
    with pytest.raises(TrainsleuthError, match="recording_unreadable"):
        Recording.load(tmp_path)
    with pytest.raises(TrainsleuthError, match="recording_empty"):
        Recorder().save(path)
    pai.add(make_job())
    with pytest.raises(TrainsleuthError, match="recording_unwritable"):
        await record(tmp_path / "absent" / "job.json", read_only_job)
