"""Which fault leads, in which layer, and how much is taken out."""

import pytest

from tests.support.gpu import dcgm, gist, kernel, layers, node_object, smi, smi_table, uuid, xid

MEMORY = ("hardware.gpu_memory", "hardware", "gpu", True)
LOST = ("hardware.gpu_lost", "hardware", "node", True)
NVLINK = ("hardware.nvlink", "hardware", "node", True)
SLOW = ("hardware.gpu_throttled", "hardware", "gpu", True)
DRIVER = ("system.gpu_driver", "driver", "node", True)
CONTAINER = ("system.gpu_container", "container", "node", False)
CGPU = ("system.cgpu", "cgpu", "node", True)
PROGRAM = ("runtime.cuda_error", "application", "none", False)
HEALTHY = ("none", None, "none", False)

SXID = "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): {}, Link 30"
CLI = "nvidia-container-cli: "
PLUGIN = "E0309 09:00:00.000000       1 main.go:132] "
CRASH = (
    'Traceback (most recent call last):\n  File "train.py", line 8, in <module>\n    run()\nRuntimeError: CUDA error: '
)
HOOK = "containerd[812]: OCI runtime create failed: error running prestart hook #0: exit status 2"

CASES = {
    "double-bit error": ([xid(48)], MEMORY),
    "contained error": ([xid(94, "Contained: SM (0x1). RST: No")], ("hardware.gpu_memory", "hardware", "none", False)),
    "remap recorded": ([xid(63)], HEALTHY),
    "off the bus": ([xid(79, "GPU has fallen off the bus.")], LOST),
    "NVLink": ([xid(74)], NVLINK),
    "NVLink 5, fatal": ([xid(149, "NETIR_LINK_EVT Fatal XC0 i0 Link 08")], NVLINK),
    "NVLink 5, not fatal": ([xid(145, "RLW_RXPIPE Nonfatal XC0 i0 Link 00")], HEALTHY),
    "clean-up alone": ([xid(45)], HEALTHY),
    "clean-up that names its origin": ([xid(45, "Ch 00000001 caused by previous Xid 149")], NVLINK),
    "firmware": ([xid(120)], DRIVER),
    "page fault": ([xid(31) + xid(43)], PROGRAM),
    "context switch wedged by a program": ([xid(13) + xid(109)], PROGRAM),
    "context switch alone": ([xid(109)], DRIVER),
    "unlisted code": ([xid(999)], ("unknown", None, "none", False)),
    "reboot asked for": (
        [xid(48) + xid(154, "changed from 0x0 (None) to 0x2 (Node Reboot Required)")],
        (*MEMORY[:2], "node", True),
    ),
    "reset asked for": ([xid(48) + xid(154, "changed from 0x0 (None) to 0x1 (GPU Reset Required)")], MEMORY),
    "reset done": (
        [xid(154, "from 0x0 (None) to 0x1 (GPU Reset Required)") + xid(154, "from 0x1 to 0x0 (None)")],
        HEALTHY,
    ),
    "fatal SXid": ([kernel(SXID.format("20034, Fatal"))], NVLINK),
    "non-fatal SXid": ([kernel(SXID.format("12028, Non-fatal")) + kernel(SXID.format("12028, Severity 0"))], HEALTHY),
    "hot switch": ([kernel(SXID.format("10004, Non-fatal"))], (*SLOW[:2], "node", True)),
    "switch cooled": ([kernel(SXID.format("10004, Non-fatal")) + kernel(SXID.format("10005, Non-fatal"))], HEALTHY),
    "another program's xid": ([kernel("dhclient: DHCPREQUEST on eth0 (xid=0x48)")], HEALTHY),
    "volatile errors": ([smi(uncorrected=2)], MEMORY),
    "remap pending": ([smi(pending="Yes")], MEMORY),
    "SRAM threshold": ([smi(sram="Yes")], MEMORY),
    "old and corrected errors": ([smi(ever=2, corrected=41)], HEALTHY),
    "power cap and idle": ([smi(power_cap="Active", idle="Active")], HEALTHY),
    "hot card": ([smi(thermal="Active")], SLOW),
    "two slow cards": ([smi(on=(1, 2), brake="Active")], (*SLOW[:2], "node", True)),
    "one narrow link": ([smi(width=4)], ("hardware.pcie", "hardware", "gpu", True)),
    "narrow link while idle": ([smi(width=4, idle="Active")], HEALTHY),
    "narrow slots": ([smi(on=range(8), width=8)], HEALTHY),
    "fabric not up": ([smi(on=range(8), fabric="In Progress")], DRIVER),
    "unreadable card": ([smi(temperature="Unknown Error")], LOST),
    "table in error": ([smi_table("ERR!  ERR! ERR!   ERR! / ERR!")], LOST),
    "table with ECC errors": ([smi_table(errors=2)], MEMORY),
    "no handle": (["Unable to determine the device handle for GPU4: 0000:1A:00.0: Unknown Error"], LOST),
    "fewer than the node has": ([smi(cards=range(7)), node_object()], LOST),
    "nvidia-smi in a container": ([smi(cards=range(2)), node_object()], HEALTHY),
    "time-sliced cards": ([smi(), node_object(capacity=32, allocatable=32)], HEALTHY),
    "hole in DCGM's numbering": ([dcgm(cards=(0, 1, 2, 4, 5, 6, 7))], LOST),
    "DCGM's last Xid": ([dcgm(XID_ERRORS=79)], LOST),
    "DCGM remap failure": ([dcgm(ROW_REMAP_FAILURE=1)], MEMORY),
    "DCGM thermal bit": ([dcgm(CLOCKS_EVENT_REASONS=0x48)], SLOW),
    "DCGM power cap bit": ([dcgm(CLOCK_THROTTLE_REASONS=0x5)], HEALTHY),
    "DCGM blank value": ([dcgm(ECC_DBE_VOL_TOTAL=9223372036854775794)], HEALTHY),
    "ACK condition": ([node_object(conditions=[("NvidiaXID79Error", "True", "NodeHasNvidiaXID79Error")])], LOST),
    "ACK condition, false": (
        [node_object(conditions=[("NvidiaXID79Error", "False", "NodeHasNoNvidiaXID79Error")])],
        HEALTHY,
    ),
    "ACK reboots for 44": ([node_object(conditions=[("NvidiaXID44Error", "True", "")])], DRIVER),
    "ACK names no card": (
        [node_object(conditions=[("NvidiaRemappingRowsFailed", "True", "")])],
        (*MEMORY[:2], "node", True),
    ),
    "EKS condition": (
        [node_object(conditions=[("AcceleratedHardwareReady", "False", "NvidiaDeviceCountMismatch")])],
        LOST,
    ),
    "GKE condition": ([node_object(conditions=[("XidCriticalError", "True", '{"31":true}')])], PROGRAM),
    "not ready": (
        [node_object(conditions=[("Ready", "Unknown", "")], allocatable=0)],
        ("system.node_lost", None, "node", False),
    ),
    "none offered": ([node_object(allocatable=0)], CONTAINER),
    "one withheld": ([node_object(allocatable=7)], ("unknown", None, "gpu", False)),
    "driver, told by the toolkit": ([CLI + "initialization error: nvml error: driver not loaded: unknown"], DRIVER),
    "image too new": ([CLI + "requirement error: unsatisfied condition: cuda>=12.8"], (*DRIVER[:2], "none", False)),
    "stale CDI": (["failed to inject CDI devices: unresolvable CDI devices nvidia.com/gpu=all"], CONTAINER),
    "access lost": (["Failed to initialize NVML: Unknown Error"], CONTAINER),
    "plugin blind": ([PLUGIN + "No devices found. Waiting indefinitely."], CONTAINER),
    "plugin's Xid": ([PLUGIN + f"XidCriticalError: Xid=48 on Device={uuid(3)}; marking device as unhealthy."], MEMORY),
    "plugin's ignore list": ([PLUGIN + "Ignoring the following XIDs for health checks: [13 31 43]"], HEALTHY),
    "cGPU module": (["modprobe: ERROR: could not insert 'cgpu_procfs': Operation not permitted"], CGPU),
    "hook on a cGPU node": ([HOOK, node_object(labels={"ack.node.gpu.schedule": "cgpu"})], CGPU),
    "hook elsewhere": ([HOOK, node_object()], CONTAINER),
    "a card on a cGPU node": ([xid(48), node_object(labels={"cgpu": "true"})], (*MEMORY[:2], "node", True)),
    "a program's own error": ([CRASH + "device-side assert triggered"], PROGRAM),
    "a program's metric": (
        ['# TYPE train_loss gauge\ntrain_loss{rank="0"} NaN'],
        ("runtime.numerics", "application", "none", False),
    ),
    "an empty list beside a driver that failed": (
        ["No devices were found", kernel("NVRM: RmInitAdapter failed!")],
        DRIVER,
    ),
    "a driver fault beside a bad card": (
        [xid(48), "Failed to initialize NVML: Driver/library version mismatch"],
        (*MEMORY[:2], "node", True),
    ),
    "a lost card beside a slow one": ([smi("08:00", on=(1,), thermal="Active"), xid(79)], LOST),
}


@pytest.mark.parametrize(("texts", "expected"), CASES.values(), ids=CASES)
def test_evidence_gives_its_cause_layer_isolation_and_drain(given, texts, expected):
    verdict = given(*texts)

    assert gist(verdict) == expected
    assert verdict["coverage"]["gaps"] == []
    assert expected == HEALTHY or verdict["evidence"]


def test_a_lower_fault_explains_those_above_it(given):
    withdrawn = PLUGIN + f"'nvidia.com/gpu' device marked unhealthy: {uuid(3)}\n" + CLI + "mount error: failed"
    verdict = given(CRASH + "unspecified launch failure", withdrawn, xid(119) + xid(48), dcgm())

    assert gist(verdict) == MEMORY
    assert [layers(verdict)[each] for each in ("driver", "container", "application")] == ["explained"] * 3


def test_one_card_has_one_name_whatever_each_source_calls_it(given):
    plugin = PLUGIN + f"XidCriticalError: Xid=48 on Device={uuid(3)}; marking device as unhealthy."
    by_number = 'DCGM_FI_DEV_XID_ERRORS{gpu="3"} 48'
    verdict = given(xid(48), plugin, by_number, smi("08:00"))

    assert verdict["gpu_node"]["cards"] == [{"index": 3, "pci": "0000:5d:00", "uuid": uuid(3)}]
    assert verdict["isolation"] == "gpu"


def test_an_index_that_shifted_after_a_loss_does_not_join_two_cards(given):
    verdict = given(smi("08:00"), smi("10:00", cards=(0, 1, 2, 4, 5, 6, 7)), gpus=8)

    assert gist(verdict) == LOST
    assert verdict["gpu_node"]["cards"] == [{"index": 3, "pci": "0000:5d:00", "uuid": uuid(3)}]


def test_a_message_over_three_lines_names_its_card(given):
    lines = (
        "The NVIDIA GPU 0000:18:00.0",
        "(PCI ID: 10de:2330) installed in this system has",
        "fallen off the bus and",
    )
    verdict = given("".join(kernel(f"NVRM: {line}") for line in lines))

    assert (gist(verdict), verdict["gpu_node"]["cards"][0]["pci"]) == (LOST, "0000:18:00")


def test_a_layer_with_no_evidence_is_not_checked_and_names_its_command(given):
    verdict = given(PLUGIN + "Registered device plugin for 'nvidia.com/gpu' with Kubelet")

    assert layers(verdict) == dict.fromkeys(layers(verdict), "not_checked") | {"container": "no_fault"}
    assert all(each["collect"] for each in verdict["gpu_node"]["layers"] if each["state"] == "not_checked")
    assert "the hardware was not checked" in verdict["summary"] and "healthy" not in verdict["report"].replace(
        "unhealthy", ""
    )
