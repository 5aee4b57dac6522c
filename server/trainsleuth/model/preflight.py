"""The answer to a preflight check, as `--json` prints it. Keys can be added; none is ever renamed or removed."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from trainsleuth.model.base import Model, Phrase
from trainsleuth.model.located import Located
from trainsleuth.model.results import Result

RECORD_FORMAT = 1

Status = Literal["pass", "warn", "fail", "not_checked", "needs_attestation"]
# An input without which a check, or a part of one, cannot be made.
Input = Literal[
    "config",
    "config_groups",
    "valid_config",
    "nodes",
    "matching_nodes",
    "storage_classes",
    "quota",
    "registry",
    "image",
    "launch_record",
    "output_path",
    "runtime",
]


class Finding(Model):
    check: str = ""
    status: Literal["fail", "warn"]
    # Which of its check's rules is broken.
    rule: str
    file: str
    line: int
    # Where the same was found again, in the same file.
    other_lines: list[int] = []
    tasks: list[str] = []
    problem: Phrase
    consequence: Phrase
    fix: Phrase

    @classmethod
    def of(
        cls, status: Literal["fail", "warn"], rule: str, effect: str, at: Located, task: str = "", /, **values: object
    ) -> "Finding":
        """Worded by the phrases `preflight.problem.<rule>`, `preflight.effect.<effect>` and `preflight.fix.<rule>`."""
        return cls(
            status=status,
            rule=rule,
            file=at.file,
            line=at.line,
            tasks=[task] if task else [],
            problem=Phrase(f"preflight.problem.{rule}", **values),
            consequence=Phrase(f"preflight.effect.{effect}", **values),
            fix=Phrase(f"preflight.fix.{rule}", **values),
        )

    def as_warning(self) -> "Finding":
        return self.model_copy(update={"status": "warn"})


def fail(rule: str, effect: str, at: Located, task: str = "", /, **values: object) -> Finding:
    return Finding.of("fail", rule, effect, at, task, **values)


def warn(rule: str, effect: str, at: Located, task: str = "", /, **values: object) -> Finding:
    return Finding.of("warn", rule, effect, at, task, **values)


@dataclass(frozen=True)
class Config:
    """A training configuration, composed and resolved."""

    tree: Located
    # The primary file's name without its suffix.
    name: str
    files: list[str]
    findings: list[Finding]
    # False when a file that it names was not read, so that a key's absence proves nothing.
    is_whole: bool


class CheckStatus(Model):
    id: str
    status: Status
    # A check that warns or fails can also lack an input, or wait for an attestation.
    lacks: list[Input] = []
    attestation: Literal["open", "attested"] | None = None


class RankRow(Model):
    task: str
    is_head: bool
    node_ranks: str
    gpus_per_pod: int
    node_groups: list[str]
    # The ranks of each component's processes on these nodes.
    components: dict[str, str]


class Attestations(Model):
    needed: int = 0
    attested: int = 0


class PreflightResult(Result):
    """The tuples and maps are whole or absent: shortening, which cuts lists, leaves them alone."""

    layout = "reports/preflight"

    schema_version: Literal[1] = 1
    # No check failed.
    ready: bool
    outcome: Literal["blocked", "incomplete", "ready"]
    job: str
    kind: str
    file: str
    checks: tuple[CheckStatus, ...]
    findings: list[Finding]
    finding_count: int
    attestations: Attestations
    placement: list[RankRow] = []
    overrides: list[str] = []
    final_config: dict[str, Any] | None = None
    # What the report shows of the final config.
    config_lines: tuple[str, ...] = Field((), exclude=True)
    config_is_excerpt: bool = Field(True, exclude=True)
    defaults: list[Phrase] = []
    # The lines of a draft, when one was asked for in place of a file.
    launch_record: tuple[str, ...] | None = None

    def lacking(self, needed: Input) -> list[str]:
        return [check.id for check in self.checks if needed in check.lacks]
