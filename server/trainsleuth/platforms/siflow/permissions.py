"""Finds out which calls the key permits, by making the cheapest form of each."""

from collections.abc import Awaitable

from trainsleuth.model.base import Phrase
from trainsleuth.model.setup import Setup
from trainsleuth.platforms.probing import UNREACHABLE, Prober
from trainsleuth.platforms.siflow import routes, sdk
from trainsleuth.platforms.siflow.account import SiFlowAccount
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.pools import read_quotas

_EVERYONES = "tasks.list isTaskAdmin"
# What the first call's failure says about every other call.
_FATAL = ("siflow_key_rejected", "siflow_cluster_gone", *UNREACHABLE)


async def check_setup(api: Api, account: SiFlowAccount | None, logs: sdk.SdkLogs | None) -> Setup:
    """Without an `account` this is a replay, which has nothing to check."""
    setup = Setup(platform="siflow", region=api.target.region, cluster=api.target.cluster)
    if account is None:
        setup.credentials = Phrase("setup.replay")
        return setup
    setup.credentials = Phrase("setup.environment", temporary=False) if account.key_id and account.secret else None
    prober = Prober("siflow_denied")
    listed = await prober.probe(routes.LIST_TASKS.action, api.get(routes.LIST_TASKS, page=1, pageSize=1))
    if (error := prober.errors[routes.LIST_TASKS.action]) and (account.problem or error.kind in _FATAL):
        setup.problem = error.phrase
        return setup
    quotas = await prober.probe(routes.QUOTAS.action, read_quotas(api))
    calls: dict[str, Awaitable[object]] = {
        _EVERYONES: api.get(routes.LIST_TASKS, page=1, pageSize=1, isTaskAdmin="true"),
        routes.POOL_USAGE.action: api.rows(routes.POOL_USAGE),
        routes.NODE_POLICIES.action: api.get(routes.NODE_POLICIES, page=1, pageSize=1),
    }
    if quotas and quotas[0].id:
        calls[routes.USER_QUOTAS.action] = api.rows(routes.USER_QUOTAS, instanceQuotaId=quotas[0].id)
    if listed and listed.rows:
        task_id = listed.rows[0].uuid
        calls[routes.GET_TASK.action] = api.get(routes.GET_TASK, uuid=task_id)
        calls[routes.LIST_PODS.action] = api.rows(routes.LIST_PODS, uuid=task_id)
        calls |= {sdk.ACTION: logs.tail(task_id, 1)} if logs else {}
    await prober.probe_all(calls)
    actions = [*(route.action for route in routes.ROUTES), _EVERYONES, sdk.ACTION]
    needs = {routes.USER_QUOTAS.action: "pool", sdk.ACTION: "job" if logs else "sdk"}
    setup.permissions = [prober.permission(action, needs.get(action, "job")) for action in actions]
    return setup
