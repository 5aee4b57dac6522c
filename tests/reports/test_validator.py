import pytest

from trainsleuth.errors import TrainsleuthError
from trainsleuth.reports.drafts import validate_draft

ADMINISTRATOR = "For quota policy or resource allocation adjustments, please contact your platform administrator."
FORM_B = f"""## Diagnosis Conclusion

- Failure reason: Preempted (JobEvicted: preempted by a guaranteed job)
- Affected pods: worker-0 (Evicted)
- Timeline: running 10:03 → failed 11:50
- Evidence: `preempted by a guaranteed job`

{ADMINISTRATOR}"""
LINK = "https://pai.console.aliyun.com/?regionId=cn-hangzhou&workspaceId=1#/dlc/jobs/dlc1abc/"
NOTICE = "> GPU/内存实时资源利用率指标需要通过上述监控仪表板查看。\n> 此技能的 CLI 命令不支持直接获取运行时利用率数据。"
HEALTH = f"""| 维度 | 评级 | 主要发现 |
|---|---|---|
| 训练吞吐量 | ✅ | 稳定 |
| 卡死检测 | ⚠️ | 7 分钟无输出 |
| 硬件健康状况 | N/A | 未开启 |
| 重启稳定性 | ❌ | 9/10 |

{LINK}overview
{LINK}monitor

{NOTICE}"""


def broken(report, **context):
    return [(each.rule, each.line, each.words) for each in validate_draft(report, **context).violations]


@pytest.mark.parametrize(
    "advice",
    [
        "建议使用按量付费实例",
        "可以考虑申请更多配额",
        "尝试切换到其他可用区",
        "通过设置 EnablePreemptibleJob: false 禁用可抢占作业",
        "实施检查点和重试逻辑",
        "解决方案：使用保证配额，而不是超售配额",
        "改用按量付费实例即可。",
        "最好在夜间重新提交",
        "请向管理员申请更多 GPU",
        "任务被抢占，需要申请保证配额。",
        "## 后续步骤",
        "为避免再次被抢占，换用独占资源",
        "We recommend pay-as-you-go instances.",
        "Consider requesting more quota.",
        "Try another availability zone.",
        "Disable preemptible jobs by setting EnablePreemptibleJob: false.",
        "Implement checkpointing and retry logic.",
        "Solution: use guaranteed quota instead of oversold quota.",
        "- **Switch** to a smaller instance type",
        "1. Resubmit the job with fewer GPUs.",
        "The job was preempted. Ask for a guaranteed quota.",
        "You can lower the pod count.",
        "A guaranteed quota would avoid this.",
        "It is best to run at night.",
        "The job needs to be resubmitted on dedicated resources.",
        "Set EnablePreemptibleJob: false",
        "Request more quota: 12 GPUs are missing.",
        "Requesting more quota would let the job start.",
        "Switching to pay-as-you-go instances avoids this.",
        "For a faster start, reduce the GPU count.",
        "The fix is a guaranteed quota.",
        "Resubmit.",
        "| Action | Request more quota |",
        "将实例类型改为按量付费。",
        "可切换到其他可用区。",
        "把 GPU 数量减少到 4 张即可。",
        "换个可用区再提交一次。",
        "申请配额后再提交。",
        "需扩容配额。",
        "### Next steps",
        "## Recommendations",
    ],
)
def test_advice_is_caught_in_a_resource_report_and_allowed_in_others(advice):
    report = f"The quota is full.\n{advice}"

    assert [(rule, line) for rule, line, _ in broken(report, cause="resource.quota")] == [("no_advice", 2)]
    assert broken(report, cause="runtime.gpu_oom") == []


@pytest.mark.parametrize(
    "fact",
    [
        "The job requested 16 GPUs, which could not be fulfilled.",
        "Run time was 3 hours. Use of the quota is 28 of 32 GPUs.",
        "- Request size: 16 GPUs",
        "Free GPUs are spread over four nodes.",
        "Created on May 3, not on 4 May.",
        "It is not possible to place the job.",
        "Restart 2 was caused by preemption. Check 3 (user limit) failed.",
        "仅 1 个节点可以调度",
        "平台尝试调度 3 次，均失败",
        "该任务申请 16 张 GPU，使用配额 quotaabc",
        "任务申请了 16 张 GPU，配额使用率为 88%。",
        "重试次数为 3，请求于 10:03 提交。",
    ],
)
def test_facts_are_not_taken_for_advice_or_hedging(fact):
    assert broken(fact, cause="resource.quota") == []


@pytest.mark.parametrize(
    "word",
    [
        "might",
        "Maybe",
        "perhaps",
        "possibly",
        "probably",
        "likely",
        "may",
        "seems",
        "could be",
        "可能",
        "也许",
        "或许",
        "似乎",
    ],
)
def test_hedging_is_named_with_its_line_and_words(word):
    assert broken(f"Rank 3 failed.\nIt {word} the disk.") == [("no_hedging", 2, word)]


@pytest.mark.parametrize("quote", ["`{}`", "```text\n{}\n```", "> {}", 'The log says "{}".', "Reason: {}"])
def test_a_quotation_is_exempt_only_if_it_is_in_the_evidence(quote):
    line = "no stock: you might try another zone"
    report = quote.format(line)

    assert broken(report, cause="resource.capacity", evidence=[line]) == []
    assert {rule for rule, _, _ in broken(report, cause="resource.capacity", evidence=["no stock"])} == {
        "no_hedging",
        "no_advice",
    }


def test_a_part_of_an_evidence_line_can_be_quoted_but_not_adopted():
    evidence = ["[rank1]: error: you might try a smaller batch"]

    assert broken("It printed `…you might try a smaller…`.", evidence=evidence) == []
    assert broken("So you might try a smaller batch.", evidence=evidence) == [("no_hedging", 1, "might")]


def test_hidden_characters_do_not_hide_a_word():
    assert broken("It is prob\u200bably the disk.") == [("no_hedging", 1, "probably")]


def test_form_b_is_recognised_and_must_be_whole():
    assert broken(FORM_B) == []
    assert broken(FORM_B.replace("your platform", "your\nplatform").replace("\n", "\r\n")) == []
    assert broken(FORM_B.replace("- Timeline: running 10:03 → failed 11:50\n", "")) == [("form_b", 5, "- Timeline:")]
    assert broken(FORM_B.removesuffix(ADMINISTRATOR)) == [("administrator_line", None, "")]
    assert ("administrator_line", 9, "The quota is full.") in broken(f"{FORM_B}\nThe quota is full.")


def test_form_a_takes_no_line_of_its_own():
    report = "Resource diagnosis API unavailable: HTTP 400 — gone\nThe cluster was busy."

    assert broken(report)[0] == ("form_a", 2, "The cluster was busy.")


def test_a_health_report_needs_its_table_links_and_notice():
    assert broken(HEALTH) == []
    assert broken(HEALTH.replace("| 卡死检测 | ⚠️ | 7 分钟无输出 |\n", "")) == [("rating_table", None, "hang")]
    assert broken(HEALTH.replace("monitor", "overview")) == [("console_links", None, "monitor")]
    assert broken(f"{HEALTH}\n完。") == [("utilisation_notice", 13, "完。")]


def test_the_notice_s_second_line_goes_only_when_utilisation_is_shown():
    shortened = HEALTH.rpartition("\n")[0]

    assert [rule for rule, _, _ in broken(shortened)] == ["utilisation_notice"]
    assert broken(f"GPU 利用率 91%\n{shortened}") == []


def test_without_a_cause_the_draft_s_own_words_turn_the_advice_rule_on():
    assert broken("任务被抢占。建议使用按量付费实例。")[0][0] == "no_advice"


def test_a_report_on_log_files_needs_no_links_or_notice():
    assert broken("No fault found.", scenario="health", cause="none", platform="files") == []


def test_a_stopped_job_gets_no_cause():
    assert broken("The job was stopped.\n- Root cause: a full disk", scenario="stopped")[0][:2] == (
        "stopped_not_diagnosed",
        2,
    )


def test_a_secret_is_reported_without_being_repeated():
    assert broken("It ran with HF_TOKEN=hf_" + "a1" * 17) == [("no_secrets", 1, "It ran with HF_TOKEN=<redacted>")]


@pytest.mark.parametrize(("report", "kind"), [(" \n", "empty_draft"), ("x" * 100_001, "draft_too_long")])
def test_a_draft_that_cannot_be_checked_is_refused(report, kind):
    with pytest.raises(TrainsleuthError) as raised:
        validate_draft(report)

    assert raised.value.kind == kind
