"""What the tools share: their common arguments, the way to a platform and the way out."""

from contextlib import AbstractAsyncContextManager
from typing import Annotated, ClassVar

from pydantic import Field

from trainsleuth.mcp_server.guarded import Reply
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model import base
from trainsleuth.model.results import Result
from trainsleuth.model.verdict import Verdict
from trainsleuth.platforms.base import Platform, Target
from trainsleuth.platforms.connect import connect

JobId = Annotated[str, Field(description="A PAI-DLC job id or console URL, or namespace/name on Kubernetes")]
PlatformName = Annotated[str | None, Field(description="pai or kubernetes; by default the id's form decides")]
Region = Annotated[str | None, Field(description="Such as cn-hangzhou; by default from the URL or the profile")]
Workspace = Annotated[str | None, Field(description="Workspace id", coerce_numbers_to_str=True)]
Profile = Annotated[str | None, Field(description="Name of an aliyun CLI profile")]
KubeContext = Annotated[str | None, Field(description="Name of a kubeconfig context")]
Cluster = Annotated[str | None, Field(description="SiFlow cluster")]
Namespace = Annotated[str | None, Field(description="Kubernetes namespace")]
PodId = Annotated[str | None, Field(description="A pod id, or its ending such as worker-1; by default the first pod")]
Language = Annotated[base.Language | None, Field(description="The user's language")]


class Tools:
    # Those that reach nothing beyond this machine.
    offline: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def _connect(self, target: Target) -> AbstractAsyncContextManager[Platform]:
        return connect(target, defaults=self._settings.defaults, replay=self._settings.replay)

    def _reply(self, result: Verdict | Result, language: base.Language | None) -> Reply:
        return Reply.of(result, language or self._settings.language)
