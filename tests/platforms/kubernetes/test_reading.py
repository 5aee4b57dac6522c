"""Parts that need no control plane."""

import re
from importlib.resources import files
from pathlib import Path

import pytest
import rtoml

from trainsleuth.platforms import kubernetes
from trainsleuth.platforms.kubernetes.objects import NodeObject, PodSpec
from trainsleuth.platforms.kubernetes.placement import obstacle, scheduler_groups
from trainsleuth.platforms.kubernetes.pods import training_container
from trainsleuth.platforms.kubernetes.quantities import amounts, pod_request
from trainsleuth.reports.wording import load_phrases


def container(name="main", restart="", **requests):
    return {"name": name, "restartPolicy": restart, "resources": {"requests": requests}}


def test_quantities_are_read_in_every_notation():
    given = {"a": "500m", "b": "1.5Gi", "c": "12e3", "d": "2E", "e": "8", "f": "lots", "g": "1Zi"}
    assert amounts(given) == {"a": 0.5, "b": 1.5 * 2**30, "c": 12000, "d": 2e18, "e": 8}


def test_a_pod_asks_for_its_peak_with_sidecars_beside_later_init_containers():
    spec = {
        "initContainers": [container(cpu="9"), container(restart="Always", cpu="2"), container(cpu="8")],
        "containers": [container(cpu="4"), {"resources": {"limits": {"nvidia.com/gpu": 8}}}],
        "overhead": {"cpu": "1"},
    }
    assert pod_request(PodSpec.model_validate(spec)) == {"cpu": 11, "nvidia.com/gpu": 8}


@pytest.mark.parametrize(
    ("containers", "default", "chosen"),
    [
        ([container("pytorch"), container("x", **{"aliyun.com/gpu-mem": "8"})], "pytorch", "x"),
        ([container("pytorch"), container("x")], "x", "x"),
        ([container("uploader"), container("trainer")], None, "trainer"),
        ([container("istio-proxy"), container("x")], None, "x"),
    ],
)
def test_the_training_container_is_found_among_sidecars(containers, default, chosen):
    assert training_container(PodSpec.model_validate({"containers": containers}), default).name == chosen


def test_an_older_schedulers_message_names_its_taints():
    message = (
        "0/12 nodes are available: 1 node(s) had untolerated taint {node.kubernetes.io/unreachable: }, "
        "2 node(s) had taint {dedicated: ml}, that the pod didn't tolerate, 9 Insufficient nvidia.com/gpu."
    )
    assert [(group.obstacle, group.size) for group in scheduler_groups(message)] == [
        ("unhealthy", 1),
        ("placement", 2),
        ("full", 9),
    ]


@pytest.mark.parametrize(
    ("operator", "values", "fits"),
    [("In", ["80"], True), ("NotIn", ["80"], False), ("Exists", [], True), ("Gt", ["40"], True), ("Lt", ["40"], False)],
)
def test_node_affinity_and_tolerations_are_evaluated(operator, values, fits):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gb", "operator": operator, "values": values}]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    spec = PodSpec.model_validate({"affinity": affinity, "tolerations": [{"key": "gpu", "operator": "Exists"}]})
    node = {"metadata": {"labels": {"gb": "80"}}, "spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}
    assert (obstacle(spec, NodeObject.model_validate(node)) is None) == fits


def test_every_error_has_its_words_and_none_is_left_unused():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(kubernetes.__file__).parent.rglob("*.py"))
    own = rtoml.loads((files("trainsleuth.bundled") / "prompts/phrases/kubernetes.toml").read_text(encoding="utf-8"))
    assert {f"error.{kind}" for kind in re.findall(r'TrainsleuthError\(\s*"(\w+)"', source)} <= load_phrases().keys()
    assert [key for key in own if key.startswith("error.") and f'{key[6:]}"' not in source] == []
