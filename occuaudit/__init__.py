"""The Python client for OccuAudit. Importing it loads none of the service."""

from occuaudit.client import Client
from occuaudit.errors import OccuAuditError, Problem, ServiceUnreachable, StartFailed
from occuaudit.functions import function_endpoint
from occuaudit.records import Audit, AuditRun, Progress, Ranking, Run, Standing
from occuaudit.temporary import temporary_service

__all__ = [
    "Audit",
    "AuditRun",
    "Client",
    "OccuAuditError",
    "Problem",
    "Progress",
    "Ranking",
    "Run",
    "ServiceUnreachable",
    "Standing",
    "StartFailed",
    "function_endpoint",
    "temporary_service",
]
