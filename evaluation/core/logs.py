"""Log lines that carry the request and the run that they belong to."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

# A task inherits both, so a run's lines also name the request that started it.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
run_id: ContextVar[str | None] = ContextVar("run_id", default=None)

_OUR_PACKAGES = ("api", "evaluation", "providers", "storage")


class Formatter(logging.Formatter):
    """A record's `fields` are added to its line. Values are quoted, so no text can forge a line."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields: dict[str, Any] = {
            "request_id": request_id.get(),
            "run_id": run_id.get(),
            **getattr(record, "fields", {}),
        }
        fields = {
            "message": record.getMessage(),
            **{name: value for name, value in fields.items() if value is not None},
        }
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line = {"time": time, "level": record.levelname.lower(), "logger": record.name, **fields}
            return json.dumps(line | ({"exception": trace} if trace else {}))
        pairs = " ".join(f"{name}={json.dumps(value)}" for name, value in fields.items())
        return "\n    ".join([f"{time} {record.levelname} {pairs}", *(trace or "").splitlines()])


def configure(*, as_json: bool) -> None:
    """Libraries stay at warnings: at lower levels the SDKs log addresses and headers."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for package in _OUR_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
