"""The commands that a plan prints. None is ever run."""

import json
import shlex
from dataclasses import dataclass

from trainsleuth.model.gpu_evidence import CardId
from trainsleuth.redaction import redact

WITHHELD_LIST = "/etc/nvidia-device-plugin/unhealthyDevices.json"
KERNEL_LOG = "journalctl -k -o short-iso"
QUERY = "nvidia-smi -q"


def argument(name: str | None, placeholder: str) -> str:
    """The name, unless a report would alter it: what strips or redacts part of a command can take a quote with it."""
    if not name or not name.isprintable() or "  " in name:
        return placeholder
    quoted = shlex.quote(name)
    # After `password=`, redaction runs on past the closing quote.
    is_open_ended = quoted != name and ("=" in name or ":" in name)
    return placeholder if is_open_ended or redact(quoted) != quoted else name


@dataclass(frozen=True)
class Commands:
    node: str | None = None
    context: str | None = None

    @property
    def _choosing_context(self) -> list[str]:
        return [f"--context={argument(self.context, 'CONTEXT')}"] if self.context else []

    def kubectl(self, *words: str) -> str:
        """`{node}` stands for the node's name."""
        node = argument(self.node, "NODE")
        return shlex.join(["kubectl", *self._choosing_context, *(word.replace("{node}", node) for word in words)])

    def diagnose(self) -> str:
        return shlex.join(["trainsleuth", "gpu", *self._choosing_context, "--node", argument(self.node, "NODE")])

    def collect(self, what: str) -> str:
        return {
            "query": QUERY,
            "kernel_log": KERNEL_LOG,
            "plugin_log": "crictl logs $(crictl ps -alq --name device-plugin)",
            "cgpu": "lsmod | grep cgpu; cat /proc/cgpu_km/version",
            "program_log": self.kubectl("logs", "POD"),
        }[what]


def selection(cards: list[CardId]) -> str:
    """The option by which nvidia-smi is told the cards. An index comes last, since it can shift."""
    ids = [card.uuid or (f"{card.pci}.0" if card.pci else str(card.number)) for card in cards]
    return f" -i {','.join(ids)}" if 0 < len(ids) <= 2 else ""


def withhold(card: CardId) -> str:
    """It leaves a list that is already there alone, and fails."""
    if card.uuid is None and card.number is None:
        lookup = f"$(nvidia-smi{selection([card])} --query-gpu=uuid --format=csv,noheader)"
        return f"""(set -C; printf '{{"uuid": ["%s"]}}' "{lookup}" > {WITHHELD_LIST})"""
    entry = {"uuid": [card.uuid]} if card.uuid else {"index": [str(card.number)]}
    return f"(set -C; echo {shlex.quote(json.dumps(entry))} > {WITHHELD_LIST})"
