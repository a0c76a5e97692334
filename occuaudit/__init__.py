"""The Python client for OccuAudit. Importing it loads none of the service."""

from occuaudit.client import Client, Progress, Run
from occuaudit.errors import OccuAuditError, Problem, ServiceUnreachable, StartFailed
from occuaudit.temporary import temporary_service

__all__ = [
    "Client",
    "OccuAuditError",
    "Problem",
    "Progress",
    "Run",
    "ServiceUnreachable",
    "StartFailed",
    "temporary_service",
]
