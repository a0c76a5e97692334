"""The formats that routes answer in."""

from typing import Any, Literal

MEDIA_TYPES = {
    "json": "application/json",
    "html": "text/html",
    "jpeg": "image/jpeg",
    "markdown": "text/markdown",
    "summary": "text/markdown",
    "nyc": "text/html",
    "junit": "application/xml",
    "csv": "text/csv",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
    "pem": "application/x-pem-file",
    "zip": "application/zip",
}

JsonOrPage = Literal["json", "html"]
ReportFormat = Literal["json", "html", "markdown", "summary", "junit", "csv"]

RunReportFormat = Literal[ReportFormat, "nyc"]

_SUFFIXES = {"nyc": "nyc.html", "markdown": "md", "summary": "md", "junit": "xml"}


def report_file_name(stem: str, format: RunReportFormat) -> str:
    return f"{stem}.{_SUFFIXES.get(format, format)}"


def also_as(*names: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {MEDIA_TYPES[name]: {} for name in names}}}
