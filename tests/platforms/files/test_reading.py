import gzip
import os
import random

import pytest

from tests.support.demos import RUNS
from tests.support.logs import OOM, crash, steps
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.errors import TrainsleuthError
from trainsleuth.operations.logs import diagnose_logs, load_matcher

CRASH = "\n".join(crash(3, OOM)) + "\n"


def diagnose(*paths, **options):
    return diagnose_logs([str(path) for path in paths], matcher=options.pop("matcher", bundled_matcher()), **options)


def refusal(*paths, **options):
    with pytest.raises(TrainsleuthError) as raised:
        diagnose(*paths, **options)
    return raised.value.kind


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("", lambda text: text.replace("\n", "\r\n").encode()),
        ("", lambda text: text.encode("utf-8-sig")),
        ("", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("", lambda text: ("\ufeff" + text).encode("utf-16-be")),
        ("", lambda text: text.replace("OMP_NUM", "线程 OMP_NUM").encode("gbk")),
        ("", lambda text: text.rstrip("\n").encode()),
        ("", lambda text: b"\0" * 9000 + text.encode()),
        (".gz", lambda text: gzip.compress(text.encode())),
    ],
    ids=["crlf", "bom", "utf-16", "utf-16-be", "gbk", "no last newline", "rotated", "gzip"],
)
def test_a_log_gives_the_same_verdict_however_it_was_saved(tmp_path, suffix, save):
    original = RUNS / "missing-module" / "input"
    for log in original.iterdir():
        (tmp_path / (log.name + suffix)).write_bytes(save(log.read_text(encoding="utf-8")))

    saved, clean = diagnose(tmp_path), diagnose(original)

    assert (saved.cause, saved.culprit) == (clean.cause, clean.culprit)
    assert [(item.line, item.text) for item in saved.evidence] == [(item.line, item.text) for item in clean.evidence]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.log", b"", "empty_file"),
        ("a.log", b" \n\n", "empty_file"),
        ("a.log", random.Random(0).randbytes(20_000), "binary_file"),
        ("a.log", gzip.compress(CRASH.encode()), "binary_file"),
        ("a.log.gz", b"not gzip at all", "damaged_gzip"),
        ("a.log", None, "no_such_file"),
    ],
    ids=["empty", "blank", "binary", "gzip without its ending", "not gzip", "missing"],
)
def test_a_bad_file_is_named_and_the_others_are_still_read(tmp_path, name, content, kind):
    (tmp_path / "good.log").write_text(CRASH, encoding="utf-8")
    if content is not None:
        (tmp_path / name).write_bytes(content)

    verdict = diagnose(tmp_path / name, tmp_path / "good.log")

    assert (verdict.cause, [gap.kind for gap in verdict.coverage.gaps]) == ("runtime.gpu_oom", [kind])
    assert refusal(tmp_path / name) == kind


def test_a_truncated_gzip_file_is_read_as_far_as_it_goes(tmp_path):
    text = CRASH + "".join(f"frame #{number}: 0x{number * 7919:x}\n" for number in range(9000))
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(text.encode())[:-3000])

    verdict = diagnose(tmp_path)

    assert (verdict.cause, verdict.coverage.pods_truncated) == ("runtime.gpu_oom", 1)
    assert [gap.kind for gap in verdict.coverage.gaps] == ["damaged_gzip"]


def test_source_code_and_pipes_in_a_folder_are_not_read(tmp_path):
    (tmp_path / "train.log").write_text("\n".join(steps(1, 5)), encoding="utf-8")
    (tmp_path / "train.py").write_text(f'MESSAGE = "{OOM}"', encoding="utf-8")
    os.mkfifo(tmp_path / "pipe")

    verdict = diagnose(tmp_path)

    assert (verdict.cause, [gap.kind for gap in verdict.coverage.gaps]) == ("none", ["not_a_file"])


def test_torchrun_s_folders_give_the_attempt_and_the_local_rank(tmp_path):
    errors = {"attempt_0/0": "OSError: [Errno 28] No space left on device", "attempt_1/0": "", "attempt_1/1": OOM}
    for folder, error in errors.items():
        (tmp_path / "none_x1" / folder).mkdir(parents=True)
        (tmp_path / "none_x1" / folder / "stderr.log").write_text(error, encoding="utf-8")

    verdict = diagnose(tmp_path)

    assert (verdict.cause, verdict.culprit.local_rank) == ("runtime.gpu_oom", 1)
    assert [(error.attempt, error.cause) for error in verdict.earlier_errors] == [(1, "system.disk_full")]
    assert verdict.coverage.gaps == []


def test_a_rank_in_a_file_s_name_is_its_rank(tmp_path):
    (tmp_path / "rank_0.log").write_text("\n".join(steps(1, 5)), encoding="utf-8")
    (tmp_path / "rank_13.log").write_text(OOM, encoding="utf-8")

    assert diagnose(tmp_path).culprit.rank == 13


def test_with_allowed_folders_nothing_outside_is_read_links_included(tmp_path):
    allowed, outside = tmp_path / "logs", tmp_path / "logs-private"
    for folder in (allowed, outside):
        folder.mkdir()
    (outside / "secret.log").write_text(CRASH, encoding="utf-8")
    (allowed / "file.log").symlink_to(outside / "secret.log")
    (allowed / "folder").symlink_to(outside)

    for path in (
        outside,
        "../logs-private/secret.log",
        "file.log",
        "folder",
        "folder/secret.log",
        ".",
        outside / "absent",
    ):
        assert refusal(path, allowed=[allowed]) == "outside_log_folders", path
    assert refusal("-", allowed=[allowed]) == "no_such_file"
    assert refusal(outside, allowed=[]) == "outside_log_folders"


def test_a_file_that_is_no_log_is_not_quoted(tmp_path):
    (tmp_path / "notes.txt").write_text("salary list\nthe door code is 4471\n", encoding="utf-8")

    verdict = diagnose("notes.txt", allowed=[tmp_path])

    assert (verdict.evidence, verdict.distinctive_lines) == ([], [])


OWN = """[[signature]]
id = "shard-service"
cause = "network.download"
anchors = ["Shard service"]
pattern = 'refused after \\d+'
"""


def test_a_user_s_signature_is_used_and_outranks_the_bundled_ones(tmp_path):
    (tmp_path / "own.toml").write_text(OWN, encoding="utf-16")
    (tmp_path / "a.log").write_text("ShardError: shard service refused after 5: Permission denied", encoding="utf-8")

    assert diagnose(tmp_path).cause != "network.download"
    assert diagnose(tmp_path, matcher=load_matcher(tmp_path / "own.toml")).cause == "network.download"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (OWN.replace("network.download", "network.nope"), "signature 1: Value error, cause 'network.nope' is not"),
        (OWN.replace("refused", "(?<=x)"), "shard-service: not an RE2 pattern"),
        (OWN + "examples = ['shard service is fine']", "shard-service: does not match its example"),
        (OWN.replace("anchors", "anchor"), "signature 1 anchors: Field required"),
        ("[[signature]\n", "line 1"),
    ],
)
def test_a_faulty_signature_file_names_the_entry(tmp_path, text, problem):
    (tmp_path / "own.toml").write_text(text, encoding="utf-8")

    with pytest.raises(TrainsleuthError) as raised:
        load_matcher(tmp_path / "own.toml")

    assert problem in raised.value.details["problem"]
