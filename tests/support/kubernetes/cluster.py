"""A real control plane on loopback."""

import json
import secrets
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import trustme

from tests.support.kubernetes import audit
from tests.support.kubernetes.api import Api, RefusedError, wait_for
from tests.support.kubernetes.etcd import Etcd
from tests.support.kubernetes.kinds import CUSTOM, definition, path_of, type_of
from tests.support.kubernetes.kubelet import Kubelet
from tests.support.kubernetes.programs import INSTALLATION, Programs, free_ports, why_missing
from tests.support.kubernetes.users import User, write_kubeconfig


class Cluster:
    """etcd, the API server, the scheduler, the controllers and a stand-in kubelet, for the length of a `with` block."""

    def __enter__(self):
        if reason := why_missing():
            raise RuntimeError(reason)
        with ExitStack() as self._stack:
            self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-")))
            self._programs = Programs(self.folder)
            etcd_port, peer_port, port = free_ports(3)
            self.url = f"https://127.0.0.1:{port}"
            self._etcd_url = f"http://127.0.0.1:{etcd_port}"
            self._make_identities()
            self._start_etcd(f"http://127.0.0.1:{peer_port}")
            self._start_api_server(port)
            self._install_custom_kinds()
            self._start_controllers()
            self.kubelet = self._stack.enter_context(Kubelet(self.api, self._serving_certificate))
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def kubectl(self, *arguments, kubeconfig=None):
        """What the real kubectl prints. A failure raises RefusedError with what kubectl said."""
        command = [INSTALLATION / "bin/kubectl", f"--kubeconfig={kubeconfig or self._kubeconfig}", *arguments]
        result = subprocess.run(
            command,
            env={"HOME": str(self.folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=60,
        )
        if result.returncode:
            raise RefusedError(result.stderr)
        return result.stdout

    def requests_by(self, user):
        """Everything that `user` has asked of the API server, oldest first."""
        return audit.read(self.folder / "audit.log", user.name)

    @contextmanager
    def serving(self, kind, *versions):
        """Serves a custom kind in these versions only, as another release of its operator does."""
        try:
            self._serve(kind, versions)
            yield
        finally:
            self._serve(kind, CUSTOM[kind].versions)

    @contextmanager
    def without(self, *kinds):
        """Makes custom kinds look not installed."""
        with ExitStack() as stack:
            for kind in kinds:
                stack.enter_context(self.serving(kind))
            yield

    def _make_identities(self):
        self.authority = trustme.CA()
        self.ca_file = self.folder / "ca.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        self._serving_certificate = self.authority.issue_cert("127.0.0.1", "kubernetes.default.svc")
        self._serving_certificate.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        self.authority.issue_cert("tokens.invalid").private_key_pem.write_to_path(self.folder / "tokens.key")
        token = secrets.token_hex()
        (self.folder / "tokens.csv").write_text(f"{token},{audit.UNLOGGED_USER},1,system:masters\n", encoding="utf-8")
        self._kubeconfig = self.folder / "kubeconfig"
        write_kubeconfig(self._kubeconfig, self, User(audit.UNLOGGED_USER, {"token": token}), "default")
        self.api = Api(self.url, ssl.create_default_context(cafile=self.ca_file), token)
        self._stack.callback(self.api.http.close)

    def _start(self, name, flags):
        self._stack.enter_context(self._programs.running(name, flags))

    def _await(self, probe, what):
        def answered():
            self._programs.check()
            with suppress(httpx.TransportError):
                return probe()

        wait_for(answered, what, seconds=180)

    def _start_etcd(self, peer_url):
        flags = {
            "data-dir": "etcd",
            "listen-client-urls": self._etcd_url,
            "advertise-client-urls": self._etcd_url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
            "unsafe-no-fsync": "true",
            "heartbeat-interval": 10,
            "election-timeout": 100,
        }
        self._start("etcd", flags)
        self.etcd = Etcd(self._etcd_url)
        self._stack.callback(self.etcd.http.close)

    def _start_api_server(self, port):
        (self.folder / "audit-policy.json").write_text(json.dumps(audit.POLICY), encoding="utf-8")
        flags = {
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "etcd-servers": self._etcd_url,
            # So that the test bed can edit what is stored.
            "storage-media-type": "application/json",
            "service-cluster-ip-range": "10.96.0.0/24",
            "kubelet-preferred-address-types": "InternalIP",
            "endpoint-reconciler-type": "none",
            "cert-dir": "certificates",
            "tls-cert-file": "server.pem",
            "tls-private-key-file": "server.pem",
            "client-ca-file": self.ca_file,
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-key-file": "tokens.key",
            "service-account-signing-key-file": "tokens.key",
            "service-account-issuer": self.url,
            "audit-policy-file": "audit-policy.json",
            "audit-log-path": "audit.log",
            # It taints each new node for a moment, which the scheduler would give as a reason.
            "disable-admission-plugins": "TaintNodesByCondition",
        }
        self._start("kube-apiserver", flags)
        self._await(lambda: self.api.http.get("/readyz").is_success, "the API server")

    def _install_custom_kinds(self):
        for kind, entry in CUSTOM.items():
            self.api.send("POST", path_of("CustomResourceDefinition"), definition(kind, entry.versions))
        for kind, entry in CUSTOM.items():
            self._await_discovery(kind, entry.versions)

    def _serve(self, kind, versions):
        wanted = definition(kind, versions)
        self.api.patch(f"{path_of('CustomResourceDefinition')}/{wanted['metadata']['name']}", wanted)
        self._await_discovery(kind, versions)

    def _await_discovery(self, kind, versions):
        group, _, plural, _ = CUSTOM[kind]

        def discovered():
            groups = [each for each in self.api.send("GET", "/apis")["groups"] if each["name"] == group]
            served = set()
            for version in (each["version"] for found in groups for each in found["versions"]):
                listing = self.api.find(f"/apis/{type_of(kind, version)['apiVersion']}")
                if listing is None:
                    return False
                if any(resource["name"] == plural for resource in listing["resources"]):
                    served.add(version)
            return served == set(versions)

        self._await(discovered, f"{kind} to be served in {versions}")

    def _start_controllers(self):
        shared = {
            "kubeconfig": self._kubeconfig,
            "bind-address": "127.0.0.1",
            "secure-port": 0,
            "leader-elect": "false",
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        controllers = {
            "service-account-private-key-file": "tokens.key",
            "root-ca-file": self.ca_file,
            "flex-volume-plugin-dir": "volume-plugins",
            # Nothing sends heartbeats, and nodes are to stay Ready.
            "node-monitor-grace-period": "24h",
            "node-monitor-period": "1s",
            "node-eviction-rate": 100,
        }
        self._start("kube-scheduler", shared)
        self._start("kube-controller-manager", shared | controllers)
        self._await(lambda: self.api.list("ServiceAccount", "default"), "the controllers")
