"""Against a real registry on loopback."""

import json
import socket
import ssl
import time
from base64 import b64encode
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from tests.support import faults
from tests.support.faults import FaultProxy, Reply
from tests.support.registry import PATH, running_registry
from trainsleuth.model.image import ImageConfig, ImageReference
from trainsleuth.platforms.registry import api
from trainsleuth.platforms.registry.lookup import look_up_images
from trainsleuth.reports.wording import Wording

LOGIN = b64encode(b"reader:registry-test-password").decode()
HTPASSWD = "reader:$2b$04$QW1U.k7yZl1kEb0oHbzq2.6JknZ3y5w3INXQsKwFU01D1orzdSSVe\n"
DIGEST = "sha256:" + "0" * 64


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="module")
def registry(folder):
    with running_registry(folder) as running:
        running.push("team/rlinf", "v1")
        yield running


@pytest.fixture
def proxy(registry, monkeypatch):
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)
    with FaultProxy(f"http://{registry.host}") as running:
        yield running


def host_of(proxy):
    return urlsplit(proxy.url).netloc


async def look_up(image, **options):
    facts = (await look_up_images([image], **options))[image]
    for language in ("en", "zh") if facts.reason else ():
        assert LOGIN not in Wording(language).say(facts.reason)
    return facts


def log_in(home, host, login=LOGIN):
    (home / ".docker").mkdir(exist_ok=True)
    (home / ".docker/config.json").write_text(json.dumps({"auths": {f"https://{host}": {"auth": login}}}), "utf-8")


@pytest.mark.parametrize("flavour", ["oci", "docker"])
@pytest.mark.parametrize(
    ("pushed", "shown"), [(["arm64"], ["arm64"]), (["arm64", "amd64", "unknown"], ["amd64", "arm64"])]
)
async def test_an_image_is_described_by_tag_and_by_digest(registry, flavour, pushed, shown):
    image = registry.push(
        "a/b/c", flavour, architectures=pushed, flavour=flavour, entrypoint=["/init"], workdir="/app", env=["A=b"]
    )
    for name in (image.name, f"{registry.host}/a/b/c:moved@{image.digest}"):
        facts = await look_up(name)
        assert (facts.outcome, facts.digest, facts.architectures, facts.reason) == ("found", image.digest, shown, None)
        assert facts.config == ImageConfig(
            architecture=shown[0], entrypoint=["/init"], command=["bash"], path=PATH, working_dir="/app"
        )


@pytest.mark.parametrize("name", ["team/rlinf:v2", "team/other:v1", "team/rlinf", f"team/rlinf@{DIGEST}"])
async def test_a_missing_image_is_not_found(registry, name):
    assert (await look_up(f"{registry.host}/{name}")).outcome == "not_found"


async def test_a_name_without_a_host_needs_a_default_registry(registry, monkeypatch):
    registry.push("library/python", "3.11")
    assert (await look_up("team/rlinf:v1")).outcome == "not_checked"
    monkeypatch.setenv("TRAINSLEUTH_DEFAULT_REGISTRY", registry.host)
    assert [(await look_up(name)).outcome for name in ("team/rlinf:v1", "python:3.11")] == ["found", "found"]


async def test_a_host_that_is_not_listed_gets_no_request(registry, proxy):
    image = f"{host_of(proxy)}/team/rlinf:v1"
    for allowed in ([], [registry.host]):
        assert (await look_up(image, allowed_hosts=allowed)).outcome == "not_checked"
    assert not proxy.requests
    assert (await look_up(image, allowed_hosts=[proxy.url])).outcome == "found"


async def test_a_private_registry_takes_the_login_of_the_docker_config(registry, folder, scratch_home):
    (folder / "htpasswd").write_text(HTPASSWD, "utf-8")
    with running_registry(folder, auth={"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}) as private:
        image = f"{private.host}/team/rlinf:v1"
        log_in(scratch_home, registry.host)
        assert (await look_up(image)).reason.values["login"] == "none"
        log_in(scratch_home, private.host, b64encode(b"reader:wrong").decode())
        assert (await look_up(image)).outcome == "denied"
        log_in(scratch_home, private.host)
        assert (await look_up(image)).config.path == PATH
        assert (await look_up(f"{private.host}/team/rlinf:v2")).outcome == "not_found"


@pytest.mark.parametrize("realm_host", ["127.0.0.1", "localhost"])
async def test_a_pull_token_is_fetched_only_from_a_safe_and_listed_realm(folder, proxy, scratch_home, realm_host):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "issuer.pem")
    certificate = b64encode(ssl.PEM_cert_to_DER_cert(authority.cert_pem.bytes().decode())).decode()

    def issue(request, forward):
        _, name, action = parse_qs(urlsplit(request.target).query)["scope"][0].split(":")
        signed_in = f"Basic {LOGIN}" in request.headers.values()
        access = [{"type": "repository", "name": name, "actions": [action]}] if signed_in else []
        claims = {"iss": "test", "aud": "test", "exp": int(time.time()) + 600, "access": access}
        token = jwt.encode(claims, authority.private_key_pem.bytes(), "ES256", {"x5c": [certificate]})
        return Reply(200, json.dumps({"access_token": token}).encode())

    proxy.inject(issue)
    realm = proxy.url.replace("127.0.0.1", realm_host) + "/token"
    auth = {"realm": realm, "service": "test", "issuer": "test", "rootcertbundle": str(folder / "issuer.pem")}
    with running_registry(folder, auth={"token": auth}) as guarded:
        image = f"{guarded.host}/team/rlinf:v1"
        assert (await look_up(image, allowed_hosts=[guarded.host])).reason.key == "image.realm"
        assert not proxy.requests
        anonymous = await look_up(image)
        log_in(scratch_home, guarded.host)
        outcomes = [anonymous.outcome, (await look_up(image)).outcome]
    # Another host is never asked without TLS.
    assert outcomes == (["denied", "found"] if realm_host == "127.0.0.1" else ["not_checked"] * 2)
    assert bool(proxy.requests) == (realm_host == "127.0.0.1")


async def test_a_login_is_not_sent_to_a_realm_on_another_host(registry, proxy, scratch_home, monkeypatch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with FaultProxy(f"https://{registry.host}", authority=authority) as realm:
        realm.inject(faults.status(200, {"token": "anonymous-token"}))
        proxy.inject(faults.status(401, headers={"WWW-Authenticate": f'Bearer realm="{realm.url}/token"'}))
        host = host_of(proxy).replace("127.0.0.1", "localhost")
        log_in(scratch_home, host)
        facts = await look_up(f"{host}/team/rlinf:v1")
    assert (facts.outcome, facts.reason.values["login"]) == ("denied", "withheld")
    assert [name for request in realm.requests for name in request.headers if name.lower() == "authorization"] == []
    assert len(realm.requests) == 1


async def test_a_config_behind_a_redirect_is_not_known_and_the_rest_is(registry, proxy):
    image = registry.push("team/multi", "v1", architectures=["amd64", "arm64"])
    proxy.inject(faults.status(307, headers={"Location": f"{proxy.url}/elsewhere"}), "/blobs/")
    facts = await look_up(f"{host_of(proxy)}/team/multi:v1")
    assert (facts.outcome, facts.digest, facts.architectures) == ("found", image.digest, ["amd64", "arm64"])
    assert (facts.config, facts.reason.key) == (None, "image.config_elsewhere")
    assert not any("elsewhere" in request.target for request in proxy.requests)


@pytest.mark.parametrize(
    "fault",
    [faults.status(404, b"<html>Not Found</html>"), faults.login_page, faults.unavailable, faults.reset, faults.stall],
)
async def test_a_server_that_gives_no_registry_answer_never_makes_an_image_missing(proxy, fault, monkeypatch):
    monkeypatch.setattr("trainsleuth.platforms.registry.lookup.SECONDS", 0.5)
    proxy.inject(fault)
    assert (await look_up(f"{host_of(proxy)}/team/rlinf:v1")).outcome == "unreachable"


async def test_a_closed_port_is_unreachable(monkeypatch):
    monkeypatch.setattr("trainsleuth.platforms.gate.BACKOFF_SECONDS", 0.001)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert (await look_up(f"127.0.0.1:{unused.getsockname()[1]}/a:b")).outcome == "unreachable"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("busybox", (None, "busybox", None, None)),
        ("team/app:1.0", (None, "team/app", "1.0", None)),
        ("localhost/app", ("localhost", "app", None, None)),
        (f"registry.example.com:5000/a/b__c:_v@{DIGEST}", ("registry.example.com:5000", "a/b__c", "_v", DIGEST)),
        ("[::1]:5000/app", ("[::1]:5000", "app", None, None)),
        *(
            (bad, None)
            for bad in ("", "a:", "a@", "team/App", "a b", "a//b", "h.io/../b", "https://h.io/a", "a@sha256:1")
        ),
    ],
)
def test_a_reference_is_parsed_as_a_kubelet_does(text, parts):
    reference = ImageReference.parse(text)
    assert (reference and (reference.host, reference.repository, reference.tag, reference.digest)) == parts


@given(st.text("ab1./:@_-?#% \n", max_size=24))
def test_no_reference_changes_the_route(text):
    if reference := ImageReference.parse(text):
        path = api.MANIFEST.request({"repository": reference.repository, "version": reference.version}).path
        assert path == f"/v2/{reference.repository}/manifests/{reference.version}"
        assert not {"", ".", ".."} & set(path.split("/")[1:]) and not set(path) & set("?#% \n")
