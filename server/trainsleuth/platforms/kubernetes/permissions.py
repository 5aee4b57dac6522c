"""Checks a context by making each kind of read. An access review would be a POST."""

from collections.abc import Awaitable

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.model.setup import Setup
from trainsleuth.platforms.kubernetes.account import KubernetesAccount
from trainsleuth.platforms.kubernetes.api import Api
from trainsleuth.platforms.kubernetes.kinds import RESOURCES
from trainsleuth.platforms.kubernetes.resources import EVENTS, PODS, TENANTS
from trainsleuth.platforms.probing import Prober

# No pod has this name, and permission is checked before the pod is looked for.
_NO_POD = "trainsleuth-permission-check"


async def check_setup(api: Api, account: KubernetesAccount, namespace: str) -> Setup:
    setup = Setup(platform="kubernetes", credentials=account.origin, context=api.context, namespace=namespace)
    try:
        installed = [resource for resource in RESOURCES if await api.serves(resource)]
    except TrainsleuthError as error:
        setup.problem = error.phrase
        return setup
    installed.sort(key=lambda resource: resource is not PODS)
    probes: dict[str, Awaitable[object]] = {
        "get pods/log": api.log(namespace, _NO_POD, None, 1, previous=False),
        **{f"list {resource.name}": api.page(resource, namespace, limit=1) for resource in installed},
        "list events -n default": api.page(EVENTS, "default", limit=1, fieldSelector="involvedObject.kind=Node"),
        "list pods -A": api.page(TENANTS, None, limit=1),
    }
    setup.permissions = await Prober("forbidden", harmless=["log_gone"]).probe_all(probes)
    for each in setup.permissions:
        if each.outcome == "denied":
            each.detail = Phrase("error.goes_without", action=each.action)
    return setup
