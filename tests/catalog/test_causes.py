import re

import pytest

from trainsleuth.catalog.cause import Cause, load_causes
from trainsleuth.catalog.figures import applicable_steps, find_figures, placeholders
from trainsleuth.catalog.signature import compiled

CAUSES = load_causes()
WITHOUT_ADVICE = [name for name in CAUSES if name == "none" or name.startswith("resource.")]
WITH_ADVICE = [name for name in CAUSES if name not in WITHOUT_ADVICE]
SUPPLIED_BY_THE_DIAGNOSIS = {"rank", "pod", "node", "location"}
CHINESE = re.compile(r"[\u4e00-\u9fff]")
HEDGE = re.compile(
    r"\b(might|maybe|may|could|perhaps|possibl[ey]|probabl[ey]|(un)?likely|seems?|appears?|usually|typically)\b"
    r"|可能|也许|或许|大概|似乎|好像|疑似|估计|恐怕|多半",
    re.IGNORECASE,
)
ADVICE = re.compile(
    r"\b(should|please|try|consider|recommend|suggest|contact)|请(?!求)(?<!申请)|建议|尝试", re.IGNORECASE
)


def texts(cause):
    return [cause.title, cause.explanation, *cause.steps]


@pytest.mark.parametrize("name", CAUSES)
def test_every_text_is_in_both_languages_with_the_same_placeholders(name):
    for text in texts(CAUSES[name]):
        assert text["en"] and not CHINESE.search(text["en"])
        assert CHINESE.search(text["zh"])
        assert placeholders(text["en"]) == placeholders(text["zh"])


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", CAUSES)
def test_texts_fit_a_report_and_do_not_hedge(name, language):
    cause = CAUSES[name]
    assert not cause.title[language].endswith((".", "。"))
    assert len(cause.explanation[language]) <= 220
    assert not placeholders(cause.title[language] + cause.explanation[language])
    assert [step[language] for step in cause.steps if len(step[language]) > 200] == []
    assert [text[language] for text in texts(cause) if HEDGE.search(text[language])] == []


@pytest.mark.parametrize("name", CAUSES)
def test_code_spans_are_closed_and_hold_no_placeholder(name):
    for text in texts(CAUSES[name]):
        for sentence in text.values():
            assert sentence.count("`") % 2 == 0, sentence
            assert not re.search("[{}]", "".join(sentence.split("`")[1::2])), sentence


@pytest.mark.parametrize("name", CAUSES)
def test_steps_use_exactly_the_figures_that_the_patterns_find(name):
    cause = CAUSES[name]
    groups = {group for pattern in cause.figures for group in compiled(pattern).groupindex}
    used = {figure for step in cause.steps for figure in placeholders(step["en"])}
    assert used - SUPPLIED_BY_THE_DIAGNOSIS == groups


@pytest.mark.parametrize("name", WITHOUT_ADVICE)
def test_resource_causes_and_a_healthy_job_get_no_advice(name):
    cause = CAUSES[name]
    assert cause.steps == []
    assert not ADVICE.search(" ".join([*cause.title.values(), *cause.explanation.values()]))


@pytest.mark.parametrize("name", WITH_ADVICE)
def test_other_causes_have_steps_even_when_no_figure_is_found(name):
    assert len(applicable_steps(CAUSES[name], {})) >= 2


MESSAGES = [
    (
        "runtime.gpu_oom",
        "[rank4]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity"
        " of 79.15 GiB of which 1.06 GiB is free. Of the allocated memory 71.30 GiB is allocated by PyTorch, and"
        " 5.21 GiB is reserved by PyTorch but unallocated.",
        {"requested": "2.00 GiB", "capacity": "79.15 GiB", "free": "1.06 GiB", "reserved": "5.21 GiB"},
    ),
    (
        "runtime.gpu_oom",
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 15.78 GiB total capacity; 14.56 GiB"
        " already allocated; 0 bytes free; 14.70 GiB reserved in total by PyTorch)",
        {"requested": "20.00 MiB", "capacity": "15.78 GiB", "free": "0 bytes"},
    ),
    ("runtime.gpu_oom", "RuntimeError: CUDA error: out of memory", {}),
    (
        "runtime.host_oom",
        "Memory cgroup out of memory: Killed process 4127 (python) total-vm:91823412kB, anon-rss:33021844kB,"
        " file-rss:1024kB",
        {"process": "python", "resident": "33021844kB"},
    ),
    ("runtime.missing_dependency", "ModuleNotFoundError: No module named 'apex.amp'", {"module": "apex.amp"}),
    (
        "runtime.missing_dependency",
        "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
        {"library": "libcudnn.so.9"},
    ),
    (
        "runtime.version_mismatch",
        "ImportError: /opt/venv/lib/flash_attn_2_cuda.cpython-310-x86_64-linux-gnu.so: undefined symbol:"
        " _ZN3c104cuda9SetDeviceEi",
        {"library": "flash_attn_2_cuda.cpython-310-x86_64-linux-gnu.so", "symbol": "_ZN3c104cuda9SetDeviceEi"},
    ),
    (
        "runtime.version_mismatch",
        "ImportError: cannot import name 'AdamW' from 'transformers' (/opt/venv/transformers/__init__.py)",
        {"name": "AdamW", "module": "transformers"},
    ),
    ("runtime.command", "run.sh: line 9: --learning_rate: command not found", {"stray_flag": "--learning_rate"}),
    ("runtime.command", r"run.sh: line 2: $'\r': command not found", {"carriage_return": r"\r"}),
    (
        "runtime.missing_dependency",
        "ImportError: /cache/torch_extensions/py310_cu121/fused_adam/fused_adam.so: cannot open shared object file",
        {"extension": "fused_adam"},
    ),
    (
        "config.missing_path",
        "FileNotFoundError: Couldn't find any class folder in /data/images.",
        {"path": "/data/images"},
    ),
    ("config.missing_path", '  File "/app/train.py", line 3, in <module>', {}),
    ("config.argument", "train.py: error: one of the arguments --train --eval is required", {}),
    (
        "hardware.nvlink",
        "NVRM: Xid (PCI:0000:3b:00): 45, pid=4121, name=python, Ch 00000001 caused by previous Xid 149",
        {"xid_kind": "Xid", "xid": "149", "pci": "0000:3b:00"},
    ),
    ("runtime.command", "/bin/bash: line 1: torchrun: command not found", {"command": "torchrun"}),
    (
        "runtime.command",
        "python: can't open file '/app/train.py': [Errno 2] No such file or directory",
        {"script": "/app/train.py"},
    ),
    (
        "runtime.cuda_error",
        "Indexing.cu:1284: indexSelectLargeIndex: block: [4,0,0], thread: [0,0,0] Assertion"
        " `srcIndex < srcSelectDimSize` failed.",
        {"assertion": "srcIndex < srcSelectDimSize"},
    ),
    (
        "runtime.exception",
        '  File "/app/model/layers.py", line 53, in forward',
        {"file": "layers.py", "line": "53", "function": "forward"},
    ),
    (
        "hardware.gpu_memory",
        "NVRM: Xid (PCI:0000:9b:00): 94, pid=7062, name=python, Contained: SM (0x1). RST: No, D-RST: No",
        {"xid": "94", "pci": "0000:9b:00"},
    ),
    (
        "hardware.gpu_lost",
        "Unable to determine the device handle for GPU0000:25:00.0: Unknown Error",
        {"pci": "0000:25:00.0"},
    ),
    (
        "hardware.nvlink",
        "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up",
        {"xid_kind": "SXid", "xid": "20034", "pci": "0000:05:00.0"},
    ),
    (
        "system.gpu_driver",
        "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.4, please update your driver",
        {"cuda_needed": "12.4"},
    ),
    ("system.disk_full", "OSError: [Errno 28] No space left on device: '/ckpt/step-9'", {"path": "/ckpt/step-9"}),
    (
        "network.collective_timeout",
        "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1207, OpType=_ALLGATHER_BASE,"
        " NumelIn=1, NumelOut=8, Timeout(ms)=600000) ran for 600059 milliseconds before timing out.",
        {"sequence": "1207", "collective": "_ALLGATHER_BASE", "timeout_ms": "600000"},
    ),
    (
        "network.rendezvous",
        "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 3/4 clients joined.",
        {"joined": "3", "expected": "4"},
    ),
    (
        "network.rendezvous",
        "The client socket has timed out after 900s while trying to connect to (llm-master-0, 23456).",
        {"address": "llm-master-0", "port": "23456"},
    ),
    (
        "network.peer_lost",
        "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:13744",
        {"address": "10.0.0.2"},
    ),
    (
        "network.download",
        "fatal: unable to access 'https://ci:synthetic.value@git.example.com/llm.git/': Connection timed out",
        {"host": "git.example.com"},
    ),
    (
        "image.not_found",
        'Failed to pull image "registry.example.com/llm/train:v3": rpc error: code = NotFound',
        {"image": "registry.example.com/llm/train:v3"},
    ),
    ("config.argument", "train.py: error: unrecognized arguments: --lr-decy 0.1", {"unknown_argument": "--lr-decy"}),
    (
        "config.argument",
        "ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable RANK"
        " expected, but not set",
        {"variable": "RANK"},
    ),
    (
        "config.missing_path",
        "FileNotFoundError: [Errno 2] No such file or directory: '/data/my corpus/train.bin'",
        {"path": "/data/my corpus/train.bin"},
    ),
    (
        "config.port_in_use",
        "The server socket has failed to listen on any local network address. port: 29500, useIpv6: false,"
        " code: -98, name: EADDRINUSE, message: address already in use",
        {"port": "29500"},
    ),
    (
        "config.gpu_mapping",
        "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1a000",
        {"first_rank": "0", "second_rank": "1"},
    ),
    (
        "config.mount",
        'MountVolume.SetUp failed for volume "settings" : configmap "train-settings" not found',
        {"volume": "settings", "kind": "configmap", "name": "train-settings"},
    ),
]


@pytest.mark.parametrize(("name", "line", "figures"), MESSAGES, ids=[name for name, _, _ in MESSAGES])
def test_a_message_gives_its_figures(name, line, figures):
    assert find_figures(CAUSES[name], [line]) == figures


def test_the_first_value_of_each_figure_wins_across_lines():
    lines = [
        "No module named 'apex'",
        "No module named 'deepspeed'",
        "libaio.so.1: cannot open shared object file: No such file or directory",
    ]
    figures = find_figures(CAUSES["runtime.missing_dependency"], iter(lines))
    assert figures == {"module": "apex", "library": "libaio.so.1"}


def test_a_long_figure_is_cut():
    figures = find_figures(CAUSES["runtime.missing_dependency"], [f"No module named '{'a' * 500}'"])
    assert figures == {"module": "a" * 120}


def test_a_group_that_took_no_part_in_the_match_is_left_for_a_later_line():
    cause = Cause(title={}, explanation={}, figures=[r"(?P<host>\w+)(?::(?P<port>\d+))?"])
    assert find_figures(cause, ["first", "second:80"]) == {"host": "first", "port": "80"}


def test_the_first_three_steps_that_have_their_figures_are_returned_unfilled():
    sentences = ["{host} on {port}", "{host} alone", "plain", "{node} too", "another", "one too many"]
    cause = Cause(title={}, explanation={}, steps=[{"en": each, "zh": each} for each in sentences])
    assert [step["en"] for step in applicable_steps(cause, {"host": "a"})] == ["{host} alone", "plain", "another"]
