from collections import Counter

import pytest

from trainsleuth.catalog.cause import load_causes
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.catalog.signature import bundled_signatures, matches_sample, split_sample

SIGNATURES = bundled_signatures()


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda signature: signature.id)
def test_a_signature_decides_its_examples_and_leaves_its_near_misses(signature):
    assert signature.source and signature.examples and signature.near_misses
    for example in signature.examples:
        assert matches_sample(signature, example), example
        winner = bundled_matcher().match(*split_sample(example)).signature
        assert (winner.role, winner.cause) == (signature.role, signature.cause), f"{winner.id} takes: {example}"
    assert [sample for sample in signature.near_misses if matches_sample(signature, sample)] == []


def test_signature_ids_are_unique():
    assert [name for name, count in Counter(each.id for each in SIGNATURES).items() if count > 1] == []


def test_every_cause_can_be_reached_from_text():
    assert set(load_causes()) - {signature.cause for signature in SIGNATURES} == {"none"}
