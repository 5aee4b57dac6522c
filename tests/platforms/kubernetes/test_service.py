"""`deploy/trainsleuth-service.yaml` on the real API server, and the server run as its pod would run it."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import kubernetes as bed
from tests.support.kubernetes.calls import GPU_OOM, ROLE, ROOT
from tests.support.kubernetes.kinds import path_of
from tests.support.service import TOKEN, serving

MANIFESTS = ("-f", ROLE, "-f", ROOT / "deploy/trainsleuth-service.yaml")
NAME = "trainsleuth"


@dataclass
class Deployed:
    cluster: bed.Cluster
    # Stands for the folder in which the kubelet mounts the service account.
    mount: Path
    arguments: list

    def mount_token(self, lease):
        """A token of the service account, which is good for as long as the Secret `lease` exists."""
        bound = {"kind": "Secret", "apiVersion": "v1", "name": lease}
        self.cluster.kubectl("-n", NAME, "create", "secret", "generic", lease)
        path = f"{path_of('ServiceAccount', NAME)}/{NAME}/token"
        token = self.cluster.api.send("POST", path, {"spec": {"boundObjectRef": bound}})["status"]["token"]
        (self.mount / "token").write_text(token, encoding="utf-8")
        return token


@pytest.fixture(scope="module")
def replicas(cluster):
    """The commands of docs/service.md, in a namespace that admits only restricted pods."""
    cluster.kubectl("create", "namespace", NAME)
    cluster.kubectl("label", "namespace", NAME, "pod-security.kubernetes.io/enforce=restricted")
    cluster.kubectl("-n", NAME, "create", "secret", "generic", NAME, f"--from-literal=token={TOKEN}")
    cluster.kubectl("apply", "--validate=strict", "--warnings-as-errors", *MANIFESTS)
    pods = bed.wait_for(lambda: (found := cluster.api.list("Pod", NAME))[1:] and found, "two replicas")
    # Other tests count the cluster's pods.
    cluster.kubectl("-n", NAME, "delete", "deployment", NAME, "--cascade=foreground")
    yield pods
    cluster.kubectl("delete", "--ignore-not-found", *MANIFESTS)
    cluster.kubectl("delete", "namespace", NAME, "--wait=false")


@pytest.fixture
def deployed(replicas, kube, tmp_path, monkeypatch):
    (tmp_path / "namespace").write_text(NAME, encoding="utf-8")
    (tmp_path / "ca.crt").write_bytes(kube.cluster.authority.cert_pem.bytes())
    (tmp_path / "sitecustomize.py").write_text(
        "from pathlib import Path\n"
        "from trainsleuth.platforms.kubernetes import kubeconfig\n"
        "kubeconfig.SERVICE_ACCOUNT = Path(__file__).parent\n",
        encoding="utf-8",
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", kube.cluster.url.rpartition(":")[2])
    kube.kubeconfig.unlink()
    arguments = replicas[0]["spec"]["containers"][0]["args"]
    here = [each.replace("0.0.0.0", "127.0.0.1").replace("research", kube.namespace) for each in arguments]
    return Deployed(kube.cluster, tmp_path, here)


def crashed(kube, name):
    job = bed.pod(kube, name, gpus=1)
    job.run().log(GPU_OOM).exit(1)
    return job


def test_the_manifest_makes_restricted_pods_that_the_service_selects(replicas, cluster):
    service = cluster.api.find(f"/api/v1/namespaces/{NAME}/services/{NAME}")["spec"]
    for pod in replicas:
        [container] = pod["spec"]["containers"]
        assert service["selector"].items() <= pod["metadata"]["labels"].items()
        assert service["ports"][0]["targetPort"] == container["ports"][0]["name"]
        assert (pod["spec"]["serviceAccountName"], container["command"]) == (NAME, [NAME, "serve", "--http"])


async def test_it_reads_as_its_service_account_and_takes_up_a_rotated_token(deployed, kube):
    bed.node(kube)
    job, first = crashed(kube, "llm"), deployed.mount_token("first")

    def is_revoked():
        return kube.api.http.get("/api", headers={"Authorization": f"Bearer {first}"}).status_code == 401

    with serving(*deployed.arguments) as service:
        async with service.client() as client:
            setup = (await client.call_tool("check_setup", {})).structured_content
            before = await client.call_tool("diagnose_job", {"job_id": job.id})
            kube.api.delete(f"{path_of('Secret', NAME)}/first")
            bed.wait_for(is_revoked, "the first token to be refused")
            between = await client.call_tool("diagnose_job", {"job_id": job.id})
            second = deployed.mount_token("second")
            after = await client.call_tool("diagnose_job", {"job_id": job.id})
        assert service.post(host=f"{NAME}.{NAME}.svc:8000", authorization=f"Bearer {TOKEN}").status_code == 200
        log = service.log()
    assert {each["outcome"] for each in setup["platforms"][0]["permissions"]} == {"permitted"}
    assert [each.structured_content["cause"] for each in (before, after)] == ["runtime.gpu_oom"] * 2
    assert between.is_error and "kind=credentials_rejected" in log
    assert first not in log and second not in log


async def test_it_is_confined_to_its_namespace_though_its_role_is_not(deployed, kube):
    node = bed.node(kube)
    deployed.mount_token("confined")
    with bed.Sandbox(kube.cluster) as other, serving(*deployed.arguments) as service:
        ours, theirs = crashed(kube, "llm"), crashed(other, "hidden")
        bed.pod(other, "hidden-runner", gpus=1).run()
        refused = [
            *((tool, {"job_id": theirs.id}) for tool in ("diagnose_job", "get_job", "get_pod_logs", "resource_usage")),
            *((tool, {"namespace": other.namespace}) for tool in ("list_jobs", "resource_usage", "check_setup")),
            ("diagnose_job", {"job_id": theirs.id, "namespace": kube.namespace}),
            ("diagnose_job", {"job_id": theirs.id.replace("-", "_", 1).upper()}),
            ("diagnose_job", {"job_id": "hidden", "namespace": other.namespace}),
        ]
        answered = [
            ("diagnose_job", {"job_id": ours.name}),
            ("list_jobs", {"node": node.name}),
            ("resource_usage", {}),
            ("diagnose_gpu_node", {"node": node.name}),
        ]
        async with service.client() as client:
            results = [await client.call_tool(*call) for call in (*refused, *answered)]
        log = service.log()
    for each in results:
        print(each.content[0].text)
    assert [each.is_error for each in results] == [True] * len(refused) + [False] * len(answered)
    assert log.count("kind=outside_scope") == len(refused)
    assert "hidden" not in str([each.model_dump() for each in results])
