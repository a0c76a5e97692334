"""What the client raises."""

from collections.abc import Mapping, Sequence
from typing import Any


class OccuAuditError(Exception):
    pass


class Problem(OccuAuditError):
    """The service refused a request. The message says why, and what to do next."""

    def __init__(
        self,
        status: int,
        detail: str,
        valid: Sequence[str] = (),
        errors: Sequence[str] = (),
        json: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.valid = list(valid)
        self.errors = list(errors)
        # Every field, as the service sent it. It is empty if something else answered.
        self.json = dict(json or {})


class ServiceUnreachable(OccuAuditError):
    """The service did not answer."""


class StartFailed(OccuAuditError):
    """A temporary service did not start. The message says why."""
