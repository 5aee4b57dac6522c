"""Synthetic evidence on a GPU node, and short ways to diagnose it."""

import asyncio
import json
import re
from datetime import UTC, datetime

from tests.support.prometheus import series
from trainsleuth import limits
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.diagnosis.gpu.node import Asker
from trainsleuth.operations.gpu import GpuRequest, diagnose_gpu_node
from trainsleuth.reports.guard import guard

NOW = datetime(2026, 3, 9, 12, tzinfo=UTC)
BUSES = ("18", "2a", "3b", "5d", "9a", "ab", "ba", "db")
BOOT = "Linux version 5.15.0-122-generic (build@example.com) #132-Ubuntu SMP"

# What dcgm-exporter leaves out by default.
EVERY_GAUGE = {"ECC_DBE_VOL_TOTAL": 0, "CLOCKS_EVENT_REASONS": 0}

_CARD = """GPU 00000000:{bus}:00.0
    Product Name                          : NVIDIA H100 80GB HBM3
    GPU UUID                              : {uuid}
    Minor Number                          : {minor}
    MIG Mode
        Current                           : {mig}
        Pending                           : Disabled
    GPU Recovery Action                   : {action}
    PCI
        GPU Link Info
            Link Width
                Max                       : 16x
                Current                   : {width}x
        Replays Since Reset               : {replays}
    Clocks Event Reasons
        Idle                              : {idle}
        SW Power Cap                      : {power_cap}
        HW Slowdown                       : Not Active
            HW Thermal Slowdown           : {thermal}
            HW Power Brake Slowdown       : {brake}
    Clocks Event Reasons Counters
        SW Thermal Slowdown               : 912 us
    ECC Errors
        Volatile
            DRAM Correctable              : {corrected}
            DRAM Uncorrectable            : {uncorrected}
        Aggregate
            DRAM Uncorrectable            : {ever}
            SRAM Threshold Exceeded       : {sram}
    Remapped Rows
        Uncorrectable Error               : 0
        Pending                           : {pending}
        Remapping Failure Occurred        : {remap_failed}
    Temperature
        GPU Current Temp                  : {temperature}
        GPU Slowdown T.Limit Temp         : -2 C
    Fabric
        State                             : {fabric}
    Processes                             : None
"""
_WELL = {"mig": "Disabled", "action": "None", "width": 16, "temperature": "52 C", "fabric": "Completed"}
_WELL |= dict.fromkeys(("idle", "power_cap", "thermal", "brake"), "Not Active")
_WELL |= dict.fromkeys(("replays", "corrected", "uncorrected", "ever"), 0)
_WELL |= dict.fromkeys(("sram", "pending", "remap_failed"), "No")


def uuid(index):
    return f"GPU-{index + 1:08x}-7d21-4b0e-9a3c-52f1d8e6b400"


def smi(at="10:00", cards=range(8), on=(3,), **faults):
    """`nvidia-smi -q`, with `faults` on the cards in `on`."""
    head = f"\n==============NVSMI LOG==============\n\nTimestamp     : Mon Mar  9 {at}:00 2026\n"
    blocks = [
        _CARD.format(
            **_WELL | (faults if index in on else {}), bus=BUSES[index].upper(), uuid=uuid(index), minor=7 - index
        )
        for index in cards
    ]
    return f"{head}Attached GPUs : {len(blocks)}\n" + "\n".join(blocks)


def smi_xml(remap_failed="No", doctype='<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">'):
    """Two cards, of which the second can have a fault."""
    cards = [
        f'<gpu id="00000000:{BUSES[index]}:00.0">\n<product_name>H100</product_name>\n<uuid>{uuid(index)}</uuid>\n'
        f"<remapped_rows>\n<remapped_row_failure>{state}</remapped_row_failure>\n</remapped_rows>\n</gpu>\n"
        for index, state in enumerate(("No", remap_failed))
    ]
    body = f"<attached_gpus>2</attached_gpus>\n{''.join(cards)}"
    return f'<?xml version="1.0" ?>\n{doctype}\n<nvidia_smi_log>\n{body}</nvidia_smi_log>\n'


def smi_table(second_row="N/A   41C    P0    71W / 700W", errors=0):
    border = "+" + "-" * 77 + "+"
    return (
        f"Mon Mar  9 10:00:00 2026\n{border}\n| NVIDIA-SMI 550.127.05   Driver Version: 550.127.05 |\n"
        f"|   0  NVIDIA H100 80GB HBM3  On | 00000000:18:00.0 Off | {errors} |\n"
        f"|{second_row} |      4MiB / 81559MiB |      0%      Default |\n{border}\n"
    )


def kernel(text, at="09:00"):
    """A line of `dmesg -T`."""
    return f"[Mon Mar  9 {at}:00 2026] {text}\n"


def xid(code, text="pid=4121, name=python, Ch 00000008", card=3, at="09:00"):
    return kernel(f"NVRM: Xid (PCI:0000:{BUSES[card]}:00): {code}, {text}", at)


def journal(text, at="09:00"):
    """A line of `journalctl -k -o short-iso`."""
    return f"2026-03-09T{at}:00+0800 gpu-7 kernel: {text}\n"


def card_labels(index, host="gpu-7"):
    return {"gpu": str(index), "UUID": uuid(index), "pci_bus_id": f"00000000:{BUSES[index]}:00.0", "Hostname": host}


def dcgm(host="gpu-7", cards=range(8), on=3, **faults):
    """A scrape. `faults` are metrics without `DCGM_FI_DEV_`, for the card `on`."""
    lines = []
    for name in dict.fromkeys(("GPU_TEMP", "XID_ERRORS", *faults)):
        lines.append(f"# TYPE DCGM_FI_DEV_{name} gauge")
        for index in cards:
            labels = ",".join(f'{key}="{value}"' for key, value in card_labels(index, host).items())
            usual = 50 if name == "GPU_TEMP" else 0
            lines.append(f"DCGM_FI_DEV_{name}{{{labels}}} {faults.get(name, usual) if index == on else usual}")
    return "\n".join(lines) + "\n"


def dcgm_series(host, cards=range(8), on=3, labels=None, **faults):
    """The same for `prometheus.running`, up to the present."""
    usual = {"GPU_TEMP": 50, "XID_ERRORS": 0} | {name: 0 for name in faults if name != "GPU_TEMP"}
    return [
        series(f"DCGM_FI_DEV_{name}", card_labels(index, host) | (labels or {}), value, datetime.now(UTC), minutes=1)
        for index in cards
        for name, value in (usual | faults if index == on else usual).items()
    ]


def alerts(name, status="firing", summary="", **labels):
    labels = {"alertname": name, **card_labels(3), **labels}
    alert = {
        "status": status,
        "labels": labels,
        "annotations": {"summary": summary},
        "startsAt": "2026-03-09T09:00:00Z",
    }
    return json.dumps({"receiver": "gpu", "status": status, "alerts": [alert]}, indent=2)


def node_object(name="gpu-7", conditions=(), labels=None, allocatable=8, capacity=8, **spec):
    """`conditions` are (type, status, reason)."""
    rows = {kind: (status, reason) for kind, status, reason in [("Ready", "True", "KubeletReady"), *conditions]}
    status = {
        "capacity": {"nvidia.com/gpu": str(capacity)},
        "allocatable": {"nvidia.com/gpu": str(allocatable)},
        "conditions": [{"type": kind, "status": state, "reason": reason} for kind, (state, reason) in rows.items()],
    }
    metadata = {"name": name, "labels": labels or {}}
    return json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})


DESCRIPTION = """Name:               gpu-7
Roles:              <none>
Labels:             kubernetes.io/hostname=gpu-7
                    nvidia.com/gpu.count=8
Unschedulable:      true
Conditions:
  Type               Status  LastHeartbeatTime                 LastTransitionTime                Reason   Message
  ----               ------  -----------------                 ------------------                ------   -------
  NvidiaXID48Error   False   Mon, 09 Mar 2026 10:00:00 +0800   Mon, 02 Mar 2026 09:00:00 +0800   NoError  none
  NvidiaXID74Error   True    Mon, 09 Mar 2026 10:00:00 +0800   Mon, 09 Mar 2026 09:00:00 +0800   HasError link 2
  Ready              True    Mon, 09 Mar 2026 10:00:00 +0800   Mon, 02 Mar 2026 09:00:00 +0800   KubeletReady ok
Capacity:
  nvidia.com/gpu:  8
Allocatable:
  nvidia.com/gpu:  8
System Info:
  Kernel Version:  5.15.0
Events:
  Type    Reason   Age  From     Message
  Normal  Changed  9m   monitor  Node condition NvidiaXID48Error is now: False, reason: NodeHasNoNvidiaXID48Error
"""
EVENTS = """LAST SEEN   TYPE      REASON   OBJECT       MESSAGE
4m          Warning   Failed   pod/llm-0    nvidia-container-cli: initialization error: nvml error: driver not loaded
"""


def links(down=None):
    speed = {True: "<inactive>", False: "26.562 GB/s"}
    return "".join(
        f"GPU {card}: NVIDIA H100 (UUID: {uuid(card)})\n"
        + "".join(f"\t Link {n}: {speed[(card, n) == down]}\n" for n in range(4))
        for card in range(4)
    )


def ecs(kind, state, reason=""):
    event = {
        "InstanceId": "i-bp1abcdef",
        "EventType": {"Name": kind},
        "EventCycleStatus": {"Name": state},
        "Reason": reason,
    }
    times = {"EventPublishTime": "2026-03-09T01:00:00Z", "EventFinishTime": "2026-03-09T02:00:00Z"}
    return json.dumps({"InstanceSystemEventSet": {"InstanceSystemEventType": [event | times]}})


def diagnose(*paths, now=NOW, scope=None, deadline_seconds=45, job=None, platform=None, context=None, **request):
    """The verdict as `--json` prints it, with its reports. It has passed the guard in both languages."""
    asked = GpuRequest([str(path) for path in paths], **request, asker=Asker(job, platform, context))
    verdict = asyncio.run(
        diagnose_gpu_node(asked, matcher=bundled_matcher(), now=now, scope=scope, deadline_seconds=deadline_seconds)
    )
    english, chinese = guard(verdict, "en"), guard(verdict, "zh")
    print(english.text, chinese.text, sep="\n~~~~\n")
    for answer in (english, chinese):
        assert answer.data["broken_rule"] is None
        assert max(len(answer.text), len(json.dumps(answer.data, ensure_ascii=False))) <= limits.REPORT_CHARS
    assert re.search("[一-鿿]", chinese.data["summary"])
    return {**english.data, "report": english.text, "report_zh": chinese.text}


def live(*paths, **request):
    return diagnose(*paths, now=datetime.now(UTC), **request)


def gist(verdict):
    return verdict["cause"], verdict["layer"], verdict["isolation"], verdict["drain"]


def outcome(verdict):
    return (verdict["gpu_node"]["confirmation"] or {}).get("outcome")


def commands(verdict, part):
    steps = verdict["gpu_node"]["lift"]["steps"] if part == "lift" else verdict["gpu_node"][part]
    return [step["command"] for step in steps if step["command"]]


def layers(verdict):
    return {each["layer"]: each["state"] for each in verdict["gpu_node"]["layers"]}


def gaps(verdict):
    return {(gap["source"], gap["kind"]) for gap in verdict["coverage"]["gaps"]}
