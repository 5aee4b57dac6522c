"""Nonsense, planted in what the real API server says."""

import copy
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import kubernetes as bed
from trainsleuth.platforms.kubernetes import kinds
from trainsleuth.platforms.kubernetes.finding import Found
from trainsleuth.platforms.kubernetes.jobs import translate_job
from trainsleuth.platforms.kubernetes.objects import JobObject, PodObject
from trainsleuth.platforms.kubernetes.usage.folding import Folding
from trainsleuth.platforms.kubernetes.usage.records import EntryRecord, JobRecord, PodRecord
from trainsleuth.platforms.kubernetes.usage.workloads import Surroundings, translate_group

JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just("9999-12-31T23:59:59Z"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if key != "managedFields":
            yield value, key
            yield from places(each) if isinstance(each, dict | list) else ()


@pytest.mark.parametrize("build", [bed.pytorch_job, bed.jobset, bed.ray_job])
def test_objects_with_nonsense_in_any_field_are_still_translated(kube, build):
    bed.nodes(kube, 2)
    job = build(kube)
    job.run()[-1].exit(1)
    entry = bed.workload(job).lack_quota(8)
    real = {"job": job.read(), "entry": entry.read(), "pods": [pod.read() for pod in job.pods()]}
    kind, now = kinds.kind_named(job.kind.lower()), datetime.now(UTC)

    @settings(max_examples=150, database=None)
    @given(st.lists(st.tuples(st.randoms(use_true_random=True), JUNK), min_size=1, max_size=12))
    def translates(changes):
        read = copy.deepcopy(real)
        spots = [spot for each in (read["job"], read["entry"], *read["pods"]) for spot in places(each)]
        for chance, junk in changes:
            holder, key = chance.choice(spots)
            holder[key] = junk
        found = Found(kind, JobObject.model_validate(read["job"]))
        assert translate_job(found.take_pods([PodObject.model_validate(each) for each in read["pods"]]), now).status
        folding = Folding({kind: [JobRecord.model_validate(read["job"])]})
        folding.add_pods(map(PodRecord.model_validate, read["pods"]))
        folding.add_entries([EntryRecord.model_validate(read["entry"])])
        assert all(translate_group(group, Surroundings(now, None)).status for group in folding.groups.values())

    translates()
