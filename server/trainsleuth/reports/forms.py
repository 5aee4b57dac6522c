"""Text that reports must hold to the letter."""

from trainsleuth.model.base import Language

ADMINISTRATOR_LINE: dict[Language, str] = {
    "en": "For quota policy or resource allocation adjustments, please contact your platform administrator.",
    "zh": "如需调整配额策略，请联系平台管理员。",
}
UTILISATION_NOTICE: dict[Language, tuple[str, str]] = {
    "en": (
        "> Real-time GPU and memory utilization must be viewed on the monitoring dashboard above.",
        "> This skill's CLI commands do not support fetching runtime utilization data directly.",
    ),
    "zh": (
        "> GPU/内存实时资源利用率指标需要通过上述监控仪表板查看。",
        "> 此技能的 CLI 命令不支持直接获取运行时利用率数据。",
    ),
}
RATINGS = {"good": "✅", "warning": "⚠️", "bad": "❌", "not_rated": "N/A"}
API_UNAVAILABLE = "Resource diagnosis API unavailable:"
FORM_A_HEADING = "## Resource Diagnosis (API Unavailable — Configuration-Based Analysis)"
FORM_A_LABELS = (
    "Diagnosis API",
    "Resource demand",
    "Instance type",
    "Queuing duration",
    "Quota ID",
    "Job final status",
    "Conclusion",
)
FORM_B_HEADING = "## Diagnosis Conclusion"
FORM_B_LABELS = ("Failure reason", "Affected pods", "Timeline", "Evidence")
