"""From the caller's words to an open platform."""

from dataclasses import replace
from datetime import UTC, datetime

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.base import Phrase
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.gate import Gate
from trainsleuth.platforms.kubernetes import ids, kubeconfig, permissions
from trainsleuth.platforms.kubernetes.account import KubernetesAccount, open_account
from trainsleuth.platforms.kubernetes.api import Api
from trainsleuth.platforms.kubernetes.dialect import KubernetesDialect
from trainsleuth.platforms.kubernetes.ids import JobId, checked_namespace, parse_id
from trainsleuth.platforms.kubernetes.kubeconfig import find_context
from trainsleuth.platforms.kubernetes.platform import KubernetesPlatform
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
    api = Api(Gate(dialect, account, recorder, account.link), dialect)
    return _open(api, account, namespace or "default", job_id, now, recorder)


def open_replay(recording: Recording, recorder: Recorder | None) -> KubernetesPlatform:
    dialect = KubernetesDialect(None)
    api = Api(Gate(dialect, Playback(recording), recorder), dialect)
    account = KubernetesAccount(origin=Phrase("setup.replay"))
    namespace = checked_namespace(recording.target.workspace) or "default"
    return _open(api, account, namespace, parse_id(recording.job_id), recording.now.astimezone(UTC), recorder)


def _open(
    api: Api, account: KubernetesAccount, namespace: str, job_id: JobId | None, now: datetime, recorder: Recorder | None
) -> KubernetesPlatform:
    job_id = job_id and replace(job_id, namespace=namespace)
    if recorder:
        recorded = ResolvedTarget(platform="kubernetes", job_id=str(job_id) if job_id else None, workspace=namespace)
        recorder.begin(recorded, now)
    return KubernetesPlatform(api, namespace, job_id, now, lambda: permissions.check_setup(api, account, namespace))
