"""Checks on the RLinf config: that it composes, that its sizes divide, and that it fits the Job's tasks."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.layout import Layout
from trainsleuth.diagnosis.preflight.ranks import spans
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Finding, fail, warn
from trainsleuth.model.submission import Task

_ROBOT_DEVICE = "rlinf.io/device"
_PLACEHOLDER = re.compile(
    r"(?i)(?:^|/)path/?_?to(?:/|_|$)|^/your[_/]|^\?\?\?$|^(?:\w+_)?(?:robot_ip|serial)\w*$|^your_"
)
# validate_cfg sets these, so an interpolation can name one that no file has.
_DERIVED = re.compile(r"(?:actor|critic)\.(?:(?:micro|global)_batch_size|model\.\w+)|runner\.per_worker_log\w*")
_NEEDED = {"embodied": ("actor", "rollout", "env"), "reasoning": ("actor", "rollout", "reward")}


@dataclass(frozen=True)
class _Division:
    """A figure that RLinf requires to be a positive multiple of the product of some others."""

    dividend: str
    divisors: tuple[str, ...]
    applies: Callable[[Located], bool]


def _task_type(tree: Located) -> str:
    return tree["runner.task_type"].text


def _only_evaluates(tree: Located) -> bool:
    return _task_type(tree) == "embodied_eval" or bool(tree["runner.only_eval"].value)


def _trains(tree: Located) -> bool:
    return _task_type(tree) == "embodied" and not _only_evaluates(tree) and tree["actor.model"].is_set


def _evaluates(tree: Located) -> bool:
    is_on = _only_evaluates(tree) or (tree["runner.val_check_interval"].integer or 0) > 0
    return is_on and _task_type(tree) in ("embodied", "embodied_eval", "offline")


def _uses_fsdp(tree: Located) -> bool:
    return tree["actor.training_backend"].text == "fsdp" and not _task_type(tree).endswith("_eval")


def _derives_batch(tree: Located) -> bool:
    return _task_type(tree) in ("reasoning", "coding_online_rl")


# A name in brackets is a component's world size, and the rest are keys or `_figure`'s formulas.
_PER_STAGE = "env.{0}.total_num_envs // [env] // rollout.pipeline_stage_num"
_DIVISIONS = (
    _Division(
        "actor.global_batch_size",
        ("actor.micro_batch_size", "[actor]"),
        lambda tree: _uses_fsdp(tree) and not _derives_batch(tree),
    ),
    _Division(
        "data.rollout_batch_size * algorithm.group_size // algorithm.n_minibatches",
        ("algorithm.training_batch_size_per_gpu", "[actor]"),
        lambda tree: _uses_fsdp(tree) and _task_type(tree) == "reasoning",
    ),
    _Division("env.train.total_num_envs", ("[env]",), _trains),
    _Division(_PER_STAGE.format("train"), ("env.train.group_size",), _trains),
    _Division("env.train.max_steps_per_rollout_epoch", ("actor.model.num_action_chunks",), _trains),
    _Division("env.eval.total_num_envs", ("[env]",), _evaluates),
    _Division(_PER_STAGE.format("eval"), ("env.eval.group_size",), _evaluates),
    _Division(
        "env.eval.max_steps_per_rollout_epoch",
        ("actor.model.num_action_chunks",),
        lambda tree: _evaluates(tree) and not _only_evaluates(tree),
    ),
)
_ONE_BY_DEFAULT = ("algorithm.n_minibatches", "algorithm.training_batch_size_per_gpu", "env.eval.group_size")


def _firm(case: Case, findings: Iterator[Finding] | list[Finding]) -> Iterator[Finding]:
    """A fault in the config is not certain where the script changes the config in a way that was not followed."""
    is_in_doubt = bool(case.launch and case.launch.doubt)
    return (finding.as_warning() if is_in_doubt else finding for finding in findings)


def config_valid(case: Case) -> Outcomes:
    config = case.config
    if config is None:
        return
    derived = [each for each in config.findings if _DERIVED.fullmatch(str(each.problem.values.get("name")))]
    yield from _firm(case, [each.as_warning() if each in derived else each for each in config.findings])
    if any(finding.rule == "group_unread" for finding in config.findings):
        yield "config_groups"
    if case.layout:
        yield from _firm(case, _divisions(config.tree, case.layout))
        if case.layout.named.keys() != case.layout.components.keys():
            yield "valid_config"
    yield from _firm(case, _settings(config.tree, is_whole=config.is_whole))


def _divisions(tree: Located, layout: Layout) -> Iterator[Finding]:
    broken: set[str] = set()
    for rule in (each for each in _DIVISIONS if each.applies(tree)):
        key = rule.dividend.split()[0]
        dividend, divisors = _figure(rule.dividend, tree, layout), [_figure(n, tree, layout) for n in rule.divisors]
        if dividend is None or None in divisors or key in broken:
            continue
        product = math.prod(figure or 0 for figure in divisors)
        if dividend <= 0 or product <= 0 or dividend % product:
            broken.add(key)
            values = {"formula": _written(rule.dividend), "value": dividend, "product": product}
            terms = " × ".join(
                f"{_written(name)} {figure}" for name, figure in zip(rule.divisors, divisors, strict=True)
            )
            yield fail("indivisible", "aborts_late", tree[key], terms=terms, **values)


def _written(formula: str) -> str:
    return re.sub(r"\[(\w+)\]", r"\1_world_size", formula)


def _figure(formula: str, tree: Located, layout: Layout) -> int | None:
    """Works out terms joined by `*` and `//`, from the left."""
    words = ["*", *formula.split()]
    result = 1
    for sign, name in zip(words[::2], words[1::2], strict=True):
        term = layout.size(name.strip("[]")) if name.startswith("[") else tree[name].integer
        term = 1 if name in _ONE_BY_DEFAULT and not tree[name].is_set else term
        if term is None:
            return None
        result = result * term if sign == "*" else result // term if term else 0
    return result


def _settings(tree: Located, *, is_whole: bool) -> Iterator[Finding]:
    algorithm, head = tree["algorithm"], tree["actor.model.add_value_head"]
    size, advantage = algorithm["group_size"], algorithm["adv_type"].text
    learns = _task_type(tree) in ("embodied", "reasoning", "coding_online_rl") and not _only_evaluates(tree)
    if learns and advantage in ("grpo", "grpo_dynamic", "reinpp_baseline") and size.integer in (0, 1):
        yield fail("group_of_one", "aborts_late", size, advantage=advantage, size=size.integer)
    loss = algorithm["loss_type"]
    lacks_head = not head.value and (is_whole or head.is_set)
    if _trains(tree) and loss.text in ("actor_critic", "decoupled_actor_critic") and lacks_head:
        yield fail("no_value_head", "aborts_late", loss, loss=loss.text)
    length, prompt = tree["runner.seq_length"], tree["data.max_prompt_length"].integer
    if _task_type(tree).startswith("reasoning") and length.integer and prompt and length.integer <= prompt:
        yield fail("sequence_too_short", "aborts_late", length, length=length.integer, prompt=prompt)


def placement(case: Case) -> Outcomes:
    layout = case.layout
    if not (layout and case.config):
        if case.config:
            yield "valid_config"
        return
    yield from _firm(case, [*layout.findings, *_components(case, case.config.tree, layout), *_robot_pods(case, layout)])
    is_unplaced = not layout.named or layout.named.keys() != layout.components.keys()
    if is_unplaced and not any(finding.status == "fail" for finding in layout.findings):
        yield "valid_config"


def _components(case: Case, tree: Located, layout: Layout) -> Iterator[Finding]:
    task_type, at = _task_type(tree), tree["cluster.component_placement"]
    is_training = _trains(tree) or (task_type == "reasoning" and tree["actor"].is_set)
    needed = [name for name in _NEEDED.get(task_type, ()) if is_training and tree[name].is_set]
    if layout.named and (missing := [name for name in needed if name not in layout.named]):
        yield fail("component_missing", "aborts", at, names=missing, placed=list(layout.named))
    actor, rollout = layout.components.get("actor"), layout.components.get("rollout")
    shared = set(actor.resource_ranks) & set(rollout.resource_ranks) if actor and rollout else set()
    # The entry points for agents have rules of their own.
    is_plain = bool(case.launch and "main_grpo" in case.launch.program)
    if is_plain and actor and rollout and shared and actor.resource_ranks != rollout.resource_ranks:
        yield fail("partial_overlap", "aborts", rollout.at, ranks=spans(shared))


def _robot_pods(case: Case, layout: Layout) -> Iterator[Finding]:
    """A robot can be reached over the network, so a pod elsewhere is a fault only beside one that is at a robot."""
    at_robots = [task for task in case.job.tasks if _robot_sign(case, task)]
    ranks = spans(rank for task in at_robots for rank in task.ranks)
    for at, rank in layout.groups.robots:
        task = layout.pods[rank] if rank < len(layout.pods) else None
        if task and at_robots and task not in at_robots:
            values = {"rank": rank, "task": task.name, "meant": [each.name for each in at_robots], "ranks": ranks}
            is_certain = not any(other in each.ranks for each in at_robots for _, other in layout.groups.robots)
            yield (fail if is_certain else warn)("robot_elsewhere", "wrong_hardware", at, **values)


def _robot_sign(case: Case, task: Task) -> tuple[Located, str] | None:
    for name in (each for each in task.devices if each.startswith(_ROBOT_DEVICE)):
        return task.request_of(name), name
    selector = task.at["nodeSelector"]
    for key, at in selector.entries.items():
        if key.startswith("rlark.io/node-category") and "robot" in f"{key},{at.text}":
            return at, f"{key}={at.text}"
    candidates = case.candidates(task)
    for node in candidates.hosts or candidates.reachable:
        if "robot" in node.categories:
            return selector, f"{node.name} (rlark.io/node-category=robot)"
    return None


def robot_signs(case: Case) -> list[tuple[Located, str]]:
    signs = [sign for task in case.job.tasks if (sign := _robot_sign(case, task))]
    if case.config:
        tree = case.config.tree
        for hardware in (group["hardware"] for group in tree["cluster.node_groups"].items):
            signs += [(hardware, f"hardware.type={hardware['type'].text}")] if hardware.is_set else []
        for env in (tree["env.train"], tree["env.eval"]):
            if env["env_type"].text == "realworld" and not env["override_cfg.is_dummy"].value:
                signs.append((env["env_type"], "env_type=realworld"))
    return signs


def placeholders(case: Case) -> Iterator[Finding]:
    found = case.config.tree.walk() if case.config else ()
    left = [(path, at) for path, at in found if isinstance(at.value, str) and _PLACEHOLDER.search(at.text)]
    if left:
        keys = [path for path, _ in left[:4]]
        yield warn("placeholder", "not_found", left[0][1], value=left[0][1].text, keys=keys, count=len(left))
