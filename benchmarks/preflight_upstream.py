"""Compares preflight with Hydra and with RLinf's own placement code, on every config of an RLinf checkout.

Usage: python -m benchmarks.preflight_upstream PATH_TO_RLINF [--random 5000]

Only the scheduler's config and placement modules are loaded, with Ray and PyTorch replaced by mocks, so no cluster
starts. Each config is checked against a job of 8-GPU pods that has as many pods as the config asks for.
"""

import argparse
import importlib
import logging
import random
import re
import sys
import types
from collections import Counter
from pathlib import Path
from unittest.mock import MagicMock

import yaml
from omegaconf import OmegaConf

from tests.support.preflight import job_with, task
from tests.support.preflight.hydra_oracle import composed_by_hydra
from trainsleuth.diagnosis.preflight import training
from trainsleuth.diagnosis.preflight.case import Case
from trainsleuth.diagnosis.preflight.layout import Layout
from trainsleuth.model.located import UNKNOWN, Located
from trainsleuth.model.preflight import Config, Finding
from trainsleuth.platforms.manifests.composition import compose
from trainsleuth.platforms.manifests.sources import SourceText, read_file
from trainsleuth.platforms.manifests.submissions import read_submission

VARIABLES = ("POLARIS_DATA_PATH", "VLM_TREND_REWARD_DATA_ROOT", "LINGBOT_VLA_PATH", "PI05_BASE_CKPT")
TEXTS = ("all", "0", "1", "0-1", "0-3", "2-5", "4-7", "0-7", "0-15", "8-11", "3-1", "0-2", "", "x", "1-2-3", " 4 ")


class RLinf:
    def __init__(self, checkout: Path):
        sources = "".join(path.read_text(encoding="utf-8") for path in checkout.glob("rlinf/scheduler/**/*.py"))
        sys.modules |= {name: MagicMock() for name in re.findall(r"(?:from|import) ((?:ray|torch)\b[\w.]*)", sources)}
        for name in ("rlinf", "rlinf.scheduler", "rlinf.scheduler.cluster", "rlinf.scheduler.placement"):
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__path__ = [str(checkout.joinpath(*name.split(".")))]
        self.hardware = importlib.import_module("rlinf.scheduler.hardware")
        self.node = importlib.import_module("rlinf.scheduler.cluster.node")
        self.config = importlib.import_module("rlinf.scheduler.cluster.config")
        vars(sys.modules["rlinf.scheduler.cluster"]).update(
            Cluster=object,
            NodeGroupInfo=self.node.NodeGroupInfo,
            NodeInfo=self.node.NodeInfo,
            parse_rank_config=self.config.parse_rank_config,
            dataclass_arg_check=self.config.dataclass_arg_check,
        )
        self.placement = importlib.import_module("rlinf.scheduler.placement.placement")
        logging.disable()

    def nodes_of_processes(self, cluster: dict, gpus: list[int]) -> dict | None:
        """None where RLinf would abort."""
        try:
            # RLinf refuses the placeholders that its examples have for a robot's address. Preflight warns of them.
            addresses = (f"192.0.2.{number}" for number in range(1, 255))
            text = re.sub(
                r"\b\w*ROBOT_IP\w*(?=\n)",
                lambda _: next(addresses),
                yaml.safe_dump({"cluster": cluster}, sort_keys=False),
            )
            config = OmegaConf.create(text)
            parsed = self.config.ClusterConfig.from_dict_cfg(config.cluster)
            nodes = [self._node(parsed, rank, count) for rank, count in enumerate(gpus)]
            group = self.node.NodeGroupInfo
            groups = {"cluster": group("cluster", nodes), "node": group("node", nodes, ignore_hardware=True)}
            for each in parsed.node_groups or []:
                assert each.label not in groups
                members = [nodes[rank] for rank in each.node_ranks]
                groups[each.label] = group(each.label, members, each.hardware_type, each.ignore_hardware)
            stand_in = types.SimpleNamespace(
                get_node_group=lambda label="cluster": groups.get(label), get_node_info=nodes.__getitem__
            )
            placed = self.placement.ComponentPlacement(config, stand_in)
            return {
                name: [each.cluster_node_rank for each in placed.get_strategy(name).get_placement(stand_in)]
                for name in placed.components
            }
        except (AssertionError, ValueError, IndexError, AttributeError):
            return None

    def _node(self, parsed, rank: int, gpus: int):
        counts = Counter({self.hardware.Accelerator.HW_TYPE: gpus})
        for group in (each for each in parsed.node_groups or [] if each.hardware):
            counts.update(group.hardware_type for each in group.hardware.configs if each.node_rank == rank)
        info, resource = self.hardware.HardwareInfo, self.hardware.HardwareResource
        resources = [
            resource(kind, [info(kind, "NV_GPU:synthetic")] * count) for kind, count in counts.items() if count
        ]
        return self.node.NodeInfo([], rank, "", "", 1, "", {}, {}, resources)


def job_of(gpus: list[int]):
    tasks = [task(f"t{rank}", head=not rank, gpus=count) for rank, count in enumerate(gpus)]
    return read_submission(SourceText("job.yaml", yaml.safe_dump(job_with(*tasks))))


def ours(layout: Layout) -> dict | None:
    if any(finding.status == "fail" for finding in layout.findings):
        return None
    return {name: list(component.nodes.values()) for name, component in layout.components.items()}


def same(mine, theirs) -> bool:
    if isinstance(theirs, dict) and isinstance(mine, dict):
        return mine.keys() == set(map(str, theirs)) and all(same(mine[str(key)], each) for key, each in theirs.items())
    if isinstance(theirs, list) and isinstance(mine, list):
        return len(mine) == len(theirs) and all(map(same, mine, theirs))
    return (mine == theirs and type(mine) is type(theirs)) or UNKNOWN in str(mine)


def compare_configs(checkout: Path, rlinf: RLinf) -> Counter:
    counts = Counter()
    for path in sorted(checkout.rglob("*.yaml")):
        if "\ncluster:" not in "\n" + path.read_text(encoding="utf-8"):
            continue
        own = path.parent.parent if "examples" in path.parts else checkout / "examples/embodiment"
        env = dict.fromkeys((*VARIABLES, "DUAL_FRANKA_DATA_ROOT"), "/data") | {"REPO_PATH": str(checkout)}
        env |= dict.fromkeys(("EMBODIED_PATH", "DIFFUSION_PATH", "REWARD_PATH"), str(own))
        # In the container, the checkout lies elsewhere.
        inside = {name: value.replace(str(checkout), "/workspace/RLinf") for name, value in env.items()}
        theirs, mine = composed_by_hydra(path, [], env), compose(read_file(path, path.name), [], inside, None)
        refused = any(finding.status == "fail" for finding in mine.findings)
        moved = yaml.safe_load(yaml.safe_dump(theirs).replace(str(checkout), "/workspace/RLinf"))
        agrees = refused if theirs is None else not refused and same(mine.tree.plain, moved)
        counts["configs"] += 1
        counts["  Hydra refuses, and so do we" if theirs is None else "  composed to Hydra's result"] += agrees
        if not agrees:
            print(f"composition differs: {path.relative_to(checkout)}")
        if theirs is None or not isinstance(theirs["cluster"].get("num_nodes"), int):
            continue
        gpus = [8] * theirs["cluster"]["num_nodes"]
        case, expected = Case(job_of(gpus), config=mine), rlinf.nodes_of_processes(theirs["cluster"], gpus)
        agrees = ours(case.layout) == expected
        counts["  placed as RLinf places it" if expected else "  RLinf refuses the placement, and so do we"] += agrees
        if not agrees:
            print(f"placement differs: {path.relative_to(checkout)}")
        for found in (*training.config_valid(case), *training.placement(case)):
            if isinstance(found, Finding) and found.status == "fail":
                print(f"fails {found.rule}: {path.relative_to(checkout)}:{found.line} {found.problem.values}")
    return counts


def compare_random(rlinf: RLinf, cases: int) -> Counter:
    chance, counts = random.Random(1), Counter()
    jobs = {gpus: job_of(list(gpus)) for gpus in ((8,), (8, 8), (4, 4, 4), (8, 0, 0), (0, 2, 8), (0, 0))}
    for _ in range(cases):
        gpus = chance.choice(list(jobs))
        parts = (":".join(chance.choices(TEXTS, k=chance.choice((1, 1, 2)))) for _ in range(chance.choice((1, 1, 2))))
        labels = ",".join(chance.sample(("a", "b", "node", "cluster"), chance.choice((1, 1, 2))))
        groups = [{"label": label, "node_ranks": chance.choice(("0", "0", "1", "0-1", "1-2", "all"))} for label in "ab"]
        groups[1]["ignore_hardware"] = chance.random() < 0.2
        cluster = {"num_nodes": len(gpus), "node_groups": groups}
        cluster["component_placement"] = {"x": {"node_group": labels, "placement": ",".join(parts)}}
        config = Config(Located(None, "config.yaml", 1).holding({"cluster": cluster}), "", [], [], is_whole=True)
        expected = rlinf.nodes_of_processes(cluster, list(gpus))
        agrees = ours(Layout(jobs[gpus], config)) == expected
        counts["random placements"] += 1
        counts["  accepted by both, on the same nodes" if expected else "  refused by both"] += agrees
        if not agrees:
            print(f"placement differs: {gpus} {cluster} {expected}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--random", type=int, default=5000)
    arguments = parser.parse_args()
    checkout = arguments.checkout.resolve()
    rlinf = RLinf(checkout)
    for counts in (compare_configs(checkout, rlinf), compare_random(rlinf, arguments.random)):
        for name, count in counts.items():
            print(f"{name:48}{count:>7}")


if __name__ == "__main__":
    main()
