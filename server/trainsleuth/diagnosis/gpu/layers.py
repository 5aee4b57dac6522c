"""Says of each layer whether it is at fault, and how well it was checked."""

from trainsleuth.catalog.cause import LAYERS, Layer
from trainsleuth.diagnosis.gpu.commands import Commands
from trainsleuth.diagnosis.gpu.examination import Examination
from trainsleuth.model.gpu import LayerCheck, LayerState
from trainsleuth.model.gpu_evidence import NodeEvidence, SourceKind

_Kinds = tuple[SourceKind, ...]

READINGS: _Kinds = ("smi", "dcgm")
ERRORS: _Kinds = ("kernel_log", "dcgm")
# A layer is checked when one source of each group was read whole.
_NEEDS: dict[Layer, dict[str, _Kinds]] = {
    "hardware": {"query": READINGS, "kernel_log": ERRORS},
    "driver": {"query": ("smi", "smi_summary", "dcgm"), "kernel_log": ERRORS},
    "container": {"plugin_log": ("container_log",)},
    "cgpu": {"cgpu": ("cgpu_log",)},
    "application": {"program_log": ("application",)},
}
_HINTS: dict[Layer, _Kinds] = {
    "hardware": ("smi_summary", "nvlink", "lspci", "diagnostic", "fabric_manager"),
    "driver": ("nvlink", "fabric_manager"),
    "container": ("node",),
}


def was_read(evidence: NodeEvidence, kinds: _Kinds) -> bool:
    return any(each.complete for each in evidence.of_kind(*kinds))


def check_layers(examination: Examination, commands: Commands) -> tuple[LayerCheck, ...]:
    return tuple(_check(layer, examination, commands) for layer in LAYERS)


def _check(layer: Layer, examination: Examination, commands: Commands) -> LayerCheck:
    evidence, needs = examination.evidence, _NEEDS[layer]
    if layer in (sign.layer for sign in examination.own):
        return LayerCheck(layer=layer, state="fault")
    if layer in (sign.layer for sign in examination.standing):
        return LayerCheck(layer=layer, state="explained")
    if layer == "cgpu" and evidence.state and not evidence.state.uses_cgpu:
        return LayerCheck(layer=layer, state="not_used")
    missing = [name for name, kinds in needs.items() if not was_read(evidence, kinds)]
    has_some = evidence.of_kind(*_HINTS.get(layer, ()), *(kind for kinds in needs.values() for kind in kinds))
    state: LayerState = "no_fault" if not missing else "partly_checked" if has_some else "not_checked"
    return LayerCheck(layer=layer, state=state, collect="; ".join(map(commands.collect, missing)) or None)
