"""Examines the culprit's node of a job."""

from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.model.verdict import Verdict


def review(dossier: Dossier, verdict: Verdict) -> list[Want]:
    return []
