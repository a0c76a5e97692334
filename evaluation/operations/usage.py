"""What a project has spent in a month, from the ledger."""

import re
from datetime import date

from pydantic import BaseModel, Field

from evaluation.core.errors import InvalidInput
from evaluation.operations.restores import ledger_warnings
from storage import batches, ledger
from storage.rows import Cursor


class Spent(BaseModel):
    cost_usd: float = Field(description="Through the service's providers. This is what a cap limits.")
    estimated_usd: float = Field(description="The part of `cost_usd` for which the vendor reported no usage.")
    exempt_usd: float = Field(description="On callers' own endpoints and local models. Not part of `cost_usd`.")
    calls: int = Field(description="Attempts that were charged, the exempt ones included.")
    unpriced_calls: int = Field(description="Those to a model whose price is unknown, which add no dollars.")
    input_tokens: int
    output_tokens: int


class SpentOnDay(Spent):
    day: date


class SpentOnModel(Spent):
    model: str


class SpentOnRun(SpentOnModel):
    run_id: str | None = Field(
        description="Null for planning's probes, and for a sum entered after a restore. The run may have been deleted."
    )


class MonthlyUsage(Spent):
    project: str
    month: str
    monthly_budget_usd: float | None = Field(description="The cap as it is configured now.")
    reserved_usd: float = Field(description="The most that the batches now at a vendor can add. 0 in another month.")
    by_day: list[SpentOnDay]
    by_model: list[SpentOnModel]
    by_run: list[SpentOnRun]
    warnings: list[str] = Field([], description="What these figures may lack after a restore.")


def usage_of(cursor: Cursor, project: str, month: str | None, cap_usd: float | None) -> MonthlyUsage:
    if not (found := re.fullmatch(r"([1-8][0-9]{3})-(0?[1-9]|1[0-2])", month or ledger.this_month())):
        raise InvalidInput(f"{month!r} is not a month. Write one such as {ledger.this_month()}.")
    month = f"{found[1]}-{found[2]:0>2}"
    [total] = ledger.month_by(cursor, project, month)
    reserved = batches.reserved_by(cursor, "project", project) if month == ledger.this_month() else 0
    return MonthlyUsage.model_validate(
        {
            **total,
            "project": project,
            "month": month,
            "monthly_budget_usd": cap_usd,
            "reserved_usd": round(reserved, 9),
            "by_day": ledger.month_by(cursor, project, month, "day"),
            "by_model": ledger.month_by(cursor, project, month, "model"),
            "by_run": ledger.month_by(cursor, project, month, "run_id", "model"),
            "warnings": ledger_warnings(cursor, project, month),
        }
    )
