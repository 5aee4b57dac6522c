"""The part of a final config that a report shows unasked."""

from typing import Any


def excerpt(config: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """The values that the checks read, and those that the script overrides."""
    keys = [
        *("cluster.num_nodes", "cluster.component_placement", "runner.logger.log_path", "runner.output_dir"),
        *("actor.global_batch_size", "actor.micro_batch_size", "env.train.total_num_envs"),
        *(override.lstrip("+~").partition("=")[0] for override in overrides),
    ]
    found: dict[str, Any] = {}
    for key in keys:
        value: Any = config
        for step in key.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        found |= {} if value is None else {key: value}
    return found
