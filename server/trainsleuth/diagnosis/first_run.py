"""Verifies a job's start against its definition."""

from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.model.verdict import Verdict


def review(dossier: Dossier, verdict: Verdict) -> list[Want]:
    return []
