import os

import pytest

from tests.support.kubernetes import Cluster, Sandbox, why_missing


@pytest.fixture(scope="session")
def cluster():
    """The control plane, started for the first test that needs it."""
    if reason := why_missing():
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    with Cluster() as started:
        yield started


@pytest.fixture
def kube(cluster, scratch_home):
    """A fresh namespace in a cluster with no nodes. KUBECONFIG signs in to it as an administrator."""
    with Sandbox(cluster, kubeconfig=scratch_home / "kubeconfig") as sandbox:
        yield sandbox
