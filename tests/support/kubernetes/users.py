"""Users of the cluster, and kubeconfig files for them. A name belongs to one sandbox, and so does its audit trail."""

import json
import sys
from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.support.kubernetes.api import merged, wait_for
from tests.support.kubernetes.kinds import CUSTOM, path_of

# As strict as a real plugin: it has to be told which version of the protocol to speak.
_PLUGIN = """
import json, os, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with open(sys.argv[1], encoding="utf-8") as file:
    print(json.dumps({"apiVersion": asked["apiVersion"], "kind": "ExecCredential", "status": json.load(file)}))
"""


@dataclass
class User:
    name: str
    # The `user` table of a kubeconfig.
    credentials: dict


def write_kubeconfig(path, cluster, user, namespace, **cluster_fields):
    """Writes JSON, which is YAML too, with one context named "test". A cluster field set to None is left out."""
    server = {"server": cluster.url, "certificate-authority-data": _encoded(cluster.authority.cert_pem)}
    server = {key: value for key, value in merged(server, cluster_fields).items() if value is not None}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": user.credentials}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    }
    path.write_text(json.dumps(config, indent=2), encoding="utf-8")
    return path


def admin(kube, expired=False, expires=None):
    """An administrator with a client certificate."""
    name = kube.unique("admin")
    now = datetime.now(UTC)
    issued = kube.cluster.authority.issue_cert(
        # Without one, the certificate has an empty critical extension, which the API server refuses.
        f"{name}.invalid",
        common_name=name,
        organization_name="system:masters",
        not_before=now - timedelta(days=2),
        not_after=expires or now + timedelta(days=-1 if expired else 1),
    )
    certificate, key = _encoded(issued.cert_chain_pems[0]), _encoded(issued.private_key_pem)
    return User(name, {"client-certificate-data": certificate, "client-key-data": key})


def service_account(kube):
    """A user with a token and no role."""
    account = kube.create("ServiceAccount", kube.unique("reader"))
    token = kube.api.send("POST", f"{account.path}/token", {"spec": {"expirationSeconds": 86400}})["status"]["token"]
    return User(f"system:serviceaccount:{kube.namespace}:{account.name}", {"token": token})


def viewer(kube, custom_kinds=False):
    """A token user with `view` in the namespace. Custom kinds are closed to it unless their operators extend `view`."""
    user = service_account(kube)
    _bind(kube, user, "view", "RoleBinding", {"verb": "list", "resource": "pods"})
    if custom_kinds:
        groups = sorted({kind.group for kind in CUSTOM.values()})
        _grant(kube, user, [{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}], "RoleBinding")
    return user


def role_holder(kube, manifest, cluster_wide=True):
    """A token user with the ClusterRoles in `manifest`: a YAML file's path, or one role as a dict."""
    if not isinstance(manifest, dict):
        manifest = json.loads(kube.cluster.kubectl("apply", "--dry-run=client", "-o", "json", "-f", manifest))
    user = service_account(kube)
    for role in manifest.get("items", [manifest]):
        if role["kind"] == "ClusterRole":
            _grant(kube, user, role["rules"], "ClusterRoleBinding" if cluster_wide else "RoleBinding")
    return user


def through_plugin(kube, user, version="v1"):
    """The same user, with the token or certificate handed over by an exec plugin."""
    if "token" in user.credentials:
        status = {"token": user.credentials["token"]}
    else:
        status = {
            "clientCertificateData": b64decode(user.credentials["client-certificate-data"]).decode(),
            "clientKeyData": b64decode(user.credentials["client-key-data"]).decode(),
        }
    path = kube.cluster.folder / kube.unique("credential")
    path.write_text(json.dumps(status), encoding="utf-8")
    plugin = {
        "apiVersion": f"client.authentication.k8s.io/{version}",
        "command": sys.executable,
        "args": ["-c", _PLUGIN, str(path)],
        "interactiveMode": "Never",
    }
    return User(user.name, {"exec": plugin})


def _grant(kube, user, rules, binding):
    role = kube.create("ClusterRole", kube.unique("role"), rules=rules)
    rule = next(rule for rule in rules if "resources" in rule)
    resource, _, subresource = rule["resources"][0].partition("/")
    action = {"verb": rule["verbs"][0], "group": rule["apiGroups"][0], "resource": resource, "subresource": subresource}
    _bind(kube, user, role.name, binding, action)


def _bind(kube, user, role, binding, action):
    """Binds `role`, and waits until the authoriser's cache allows `action` through it."""
    subjects = [{"kind": "User", "name": user.name}]
    kube.create(binding, kube.unique("binding"), roleRef={"kind": "ClusterRole", "name": role}, subjects=subjects)
    review = {"spec": {"user": user.name, "resourceAttributes": {"namespace": kube.namespace, **action}}}
    wait_for(
        lambda: kube.api.send("POST", path_of("SubjectAccessReview"), review)["status"]["allowed"],
        f"the role {role} to take effect",
    )


def _encoded(pem):
    return b64encode(pem.bytes()).decode()
