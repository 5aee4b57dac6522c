"""SiFlow behind `Platform`."""

import re

from trainsleuth.errors import TrainsleuthError
from trainsleuth.model.job import Job, JobFilter, JobList
from trainsleuth.model.queue import QueueFacts
from trainsleuth.model.setup import Setup
from trainsleuth.model.telemetry import PodLog
from trainsleuth.model.usage import UsageQuery, Workloads
from trainsleuth.platforms.base import Platform
from trainsleuth.platforms.choosing import choose_job
from trainsleuth.platforms.gate import malformed
from trainsleuth.platforms.siflow import routes
from trainsleuth.platforms.siflow.account import SiFlowAccount
from trainsleuth.platforms.siflow.api import Api
from trainsleuth.platforms.siflow.listing import list_tasks
from trainsleuth.platforms.siflow.permissions import check_setup
from trainsleuth.platforms.siflow.pools import read_queue_facts
from trainsleuth.platforms.siflow.replies import PodRow, Task
from trainsleuth.platforms.siflow.retries import add_recovery
from trainsleuth.platforms.siflow.sdk import SdkLogs
from trainsleuth.platforms.siflow.tasks import translate_task
from trainsleuth.platforms.siflow.usage import read_workloads

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class SiFlowPlatform(Platform):
    def __init__(self, api: Api, account: SiFlowAccount | None, logs: SdkLogs | None) -> None:
        self._api = api
        self._account = account
        self._logs = logs
        self._records: dict[str, tuple[Task, list[PodRow]]] = {}
        self.now = api.now

    async def close(self) -> None:
        await self._api.gate.close()

    async def job(self, job_id: str | None = None) -> Job:
        named, user = self._api.target.job_id, self._api.target.user
        if job_id or re.fullmatch(UUID, named or ""):
            return await self._read(job_id or named or "")
        job = await self._read(await self._api.gate.learn("job", lambda: choose_job(self, named, user)))
        job.chosen_by = "name" if named else "newest"
        return job

    async def list_jobs(self, wanted: JobFilter, limit: int) -> JobList:
        return await list_tasks(self._api, wanted, max(limit, 1))

    async def queue_facts(self, job: Job) -> QueueFacts:
        return await read_queue_facts(self._api, *self._records[job.id], job)

    async def job_log(self, job: Job, limit: int) -> PodLog:
        return await (self._logs.tail(job.id, limit) if self._logs else super().job_log(job, limit))

    async def workloads(self, query: UsageQuery) -> Workloads:
        return await read_workloads(self._api, query)

    async def check_setup(self) -> Setup:
        return await check_setup(self._api, self._account, self._logs)

    async def _read(self, task_id: str) -> Job:
        task = (await self._api.get(routes.GET_TASK, uuid=task_id)).data
        if task is None or not task.status:
            raise malformed(routes.GET_TASK)
        # The id that was checked, whatever the reply says.
        task.uuid = task_id
        try:
            pods, gaps = await self._api.rows(routes.LIST_PODS, uuid=task_id), []
        except TrainsleuthError as error:
            pods, gaps = None, [error.as_gap("pods")]
        self._records[task_id] = task, pods or []
        job = translate_task(self._api, task, pods)
        job.gaps, job.notes = gaps, self._api.notes_on_times([task])
        job.supplies = ["job_log"] if self._logs else []
        await add_recovery(self._api, task, job, pods or [])
        return job
