"""Says of each layer whether it is at fault, and how well it was checked."""

from trainsleuth.catalog.cause import LAYERS, Layer
from trainsleuth.diagnosis.gpu.commands import Commands
from trainsleuth.diagnosis.gpu.examination import Examination
from trainsleuth.model.gpu import LayerCheck, LayerState
from trainsleuth.model.gpu_evidence import Capture, NodeEvidence, SourceKind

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


def telling(evidence: NodeEvidence, kinds: _Kinds) -> list[Capture]:
    """The captures of those kinds that would show a fault if there were one."""
    return [each for each in evidence.of_kind(*kinds) if each.complete and (each.kind != "dcgm" or _tells(each, kinds))]


def _tells(scrape: Capture, kinds: _Kinds) -> bool:
    if kinds == ERRORS:
        # DCGM keeps only the last code, which hides any before it.
        codes = [each.value for each in scrape.readings if each.gauge == "last_xid"]
        return bool(codes) and not any(codes)
    # dcgm-exporter leaves these out by default.
    return kinds != READINGS or {"ecc_uncorrected", "hw_slowdown"} <= {each.gauge for each in scrape.readings}


def check_layers(examination: Examination, commands: Commands) -> tuple[LayerCheck, ...]:
    return tuple(_check(layer, examination, commands) for layer in LAYERS)


def _check(layer: Layer, examination: Examination, commands: Commands) -> LayerCheck:
    evidence, needs = examination.evidence, _NEEDS[layer]
    if layer in (sign.layer for sign in examination.own):
        return LayerCheck(layer=layer, state="fault")
    if any(layer in (sign.layer, sign.capture.kind) for sign in examination.standing):
        return LayerCheck(layer=layer, state="explained")
    if layer == "application" and any(each.messages for each in evidence.of_kind("application")):
        # Its log ends in an error that began elsewhere.
        return LayerCheck(layer=layer, state="partly_checked")
    if layer == "cgpu" and evidence.state and not evidence.state.uses_cgpu:
        return LayerCheck(layer=layer, state="not_used")
    missing = [name for name, kinds in needs.items() if not telling(evidence, kinds)]
    has_some = evidence.of_kind(*_HINTS.get(layer, ()), *(kind for kinds in needs.values() for kind in kinds))
    state: LayerState = "no_fault" if not missing else "partly_checked" if has_some else "not_checked"
    return LayerCheck(layer=layer, state=state, collect="; ".join(map(commands.collect, missing)) or None)
