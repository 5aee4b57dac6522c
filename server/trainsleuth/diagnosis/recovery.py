"""Chooses among the platform's means of getting a job going again."""

from trainsleuth.diagnosis.dossier import Dossier, Want
from trainsleuth.model.verdict import Verdict


def review(dossier: Dossier, verdict: Verdict) -> list[Want]:
    return []
