"""Rewrites the files that are made from others. Run it with `make regenerate`; the tests fail while one is stale."""

import asyncio
import json
import os
from collections import defaultdict
from pathlib import Path

from tests.support import kubernetes, usage_demo
from tests.support.demos import DEMOS, NOTE
from tests.support.kubernetes import demo
from tests.support.pai import StandIn
from tests.support.rlark import demo as rlark_demo
from tests.support.siflow import demo as siflow_demo
from trainsleuth.catalog.cause import load_causes
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.catalog.signature import bundled_signatures, split_sample
from trainsleuth.mcp_server.server import build_server
from trainsleuth.mcp_server.settings import Settings
from trainsleuth.model.base import Language
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Target
from trainsleuth.platforms.connect import connect
from trainsleuth.platforms.recording import Recorder

ROOT = Path(__file__).parents[1]
_DEMOS = ROOT / "server/trainsleuth/bundled/demos"
_EXAMPLES = 2
_HEADINGS: dict[Language, str] = {
    "en": "# Causes\n\nEvery cause id, with what it means, lines that show it and the next steps. A word in braces is "
    "filled in from the evidence. `resource.*` causes have no next steps, because their reports hold no advice. "
    "This page is generated from the catalogue.",
    "zh": "# 原因\n\n所有原因 ID 及其含义、典型日志和后续步骤。花括号中的内容取自证据。`resource.*` 类报告不含建议，"
    "因此没有后续步骤。本页由特征库自动生成。",
}


def causes_page(language: Language) -> str:
    examples = defaultdict(list)
    for signature in bundled_signatures():
        examples[signature.cause].append(split_sample(signature.examples[0])[0])
    parts = [_HEADINGS[language]]
    for cause_id, cause in load_causes().items():
        parts.append(f"## `{cause_id}`: {cause.title[language]}\n\n{cause.explanation[language]}")
        if shown := [line for line in examples[cause_id] if len(line) <= 140][:_EXAMPLES]:
            parts.append("\n".join(["```text", *shown, "```"]))
        if cause.steps:
            parts.append("\n".join(f"- {step[language]}" for step in cause.steps))
    return "\n\n".join(parts) + "\n"


async def tool_list() -> str:
    tools = await build_server(Settings()).list_tools()
    listed = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]
    return json.dumps(listed, indent=1, ensure_ascii=False) + "\n"


async def record_pai_demos() -> None:
    for name, build in DEMOS.items():
        with StandIn() as pai:
            os.environ.update(pai.env())
            job, recorder = build(pai), Recorder()
            async with connect(Target(job.id), recorder=recorder, now=pai.now) as platform:
                await diagnose_job(platform, matcher=bundled_matcher())
            recorder.save(_DEMOS / f"{name}.json", NOTE)


async def record_kubernetes_demo() -> None:
    with kubernetes.Cluster() as cluster, kubernetes.Sandbox(cluster, "research") as kube:
        os.environ["KUBECONFIG"] = str(kube.kubeconfig)
        recorder = Recorder()
        async with connect(Target(demo.build(kube).id), recorder=recorder) as platform:
            await diagnose_job(platform, matcher=bundled_matcher())
        recorder.save(_DEMOS / "kubernetes.json", demo.NOTE)


async def main() -> None:
    for further in (usage_demo, siflow_demo, rlark_demo):
        await further.record_demo(_DEMOS)
    await record_pai_demos()
    await record_kubernetes_demo()
    (ROOT / "references/causes.md").write_text(causes_page("en"), encoding="utf-8")
    (ROOT / "references/causes.zh.md").write_text(causes_page("zh"), encoding="utf-8")
    (ROOT / "tests/mcp_server/tools.json").write_text(await tool_list(), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
