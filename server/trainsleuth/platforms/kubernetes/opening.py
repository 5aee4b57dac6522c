"""From the caller's words to an open platform."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.kubernetes import ids, kubeconfig, permissions
from trainsleuth.platforms.kubernetes.account import KubernetesAccount, open_account
from trainsleuth.platforms.kubernetes.api import Api
from trainsleuth.platforms.kubernetes.dialect import KubernetesDialect
from trainsleuth.platforms.kubernetes.ids import checked_namespace, parse_id
from trainsleuth.platforms.kubernetes.kubeconfig import find_context
from trainsleuth.platforms.kubernetes.platform import KubernetesPlatform, Place
from trainsleuth.platforms.prometheus.client import Prometheus
from trainsleuth.platforms.recording import Playback, Recorder, Recording, ResolvedTarget
from trainsleuth.platforms.wire import echo, unwrap


def has_form(job_id: str | None) -> bool:
    return ids.has_form(job_id)


def is_configured() -> bool:
    return kubeconfig.is_configured()


def is_recorded(job_id: str, recording: Recording) -> bool:
    wanted, recorded = parse_id(job_id), parse_id(recording.job_id)
    return bool(wanted and recorded and recorded.agrees_with(wanted))


async def open_live(target: Target, now: datetime, recorder: Recorder | None) -> KubernetesPlatform:
    """Reads the kubeconfig afresh, so that a renewed login or another current context needs no restart."""
    job_id = parse_id(target.job_id)
    namespace = (job_id and job_id.namespace) or checked_namespace(target.namespace)
    name = unwrap(target.context) or None
    try:
        context = find_context(name)
        name, namespace = context.name, namespace or checked_namespace(context.namespace)
        account = await open_account(context)
    except TrainsleuthError as error:
        account = KubernetesAccount(problem=error)
    dialect = KubernetesDialect(echo(name, 200) if name else None)
    api = Api(Gate(dialect, account, recorder, account.link), dialect, account.caller_names)
    resolved = ResolvedTarget(
        platform="kubernetes",
        job_id=unwrap(target.job_id) or None,
        workspace=namespace or "default",
        user=unwrap(target.user) or None,
    )
    if job_id and not job_id.was_respelled:
        resolved.job_id = str(replace(job_id, namespace=resolved.workspace))
    place = Place(namespace or "default", resolved.user, only_namespace=bool(unwrap(target.namespace)))
    return _open(api, account, Prometheus(recorder=recorder), resolved, place, now, recorder)


def open_replay(recording: Recording, recorder: Recorder | None) -> KubernetesPlatform:
    dialect, playback, target = KubernetesDialect(None), Playback(recording), recording.target
    api = Api(Gate(dialect, playback, recorder), dialect)
    account = KubernetesAccount(origin=Phrase("setup.replay"))
    place = Place(checked_namespace(target.workspace) or "default", target.user)
    return _open(api, account, Prometheus(playback, recorder), target, place, recording.now.astimezone(UTC), recorder)


def _open(
    api: Api,
    account: KubernetesAccount,
    prometheus: Prometheus,
    target: ResolvedTarget,
    place: Place,
    now: datetime,
    recorder: Recorder | None,
) -> KubernetesPlatform:
    if recorder:
        recorder.begin(target, now)
    job_id = parse_id(target.job_id)
    check = partial(permissions.check_setup, api, account, place.namespace)
    return KubernetesPlatform(api, place, job_id and replace(job_id, namespace=place.namespace), now, check, prometheus)
