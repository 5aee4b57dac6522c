import os
from pathlib import Path

import hypothesis
import pytest

# Set before any vendor library is imported: they read it once, and otherwise probe a metadata address.
os.environ["ALIBABA_CLOUD_ECS_METADATA_DISABLED"] = "true"

# Seeded and untimed everywhere, so that a property test's result depends on neither luck nor load.
hypothesis.settings.load_profile("ci")

OWN_SETTINGS = ("ALIBABA_CLOUD_", "SIFLOW_", "TRAINSLEUTH_", "DOCKER_", "KUBERNETES_SERVICE_")

pytest_plugins = [
    f"tests.support.{path.parent.name}.fixtures" for path in sorted(Path(__file__).parent.glob("support/*/fixtures.py"))
]


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test sees the developer's credentials, settings or proxy."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(OWN_SETTINGS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ALIBABA_CLOUD_ECS_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("KUBECONFIG", str(home / "kubeconfig"))
    return home
