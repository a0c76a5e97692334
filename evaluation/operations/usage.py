"""What a project has spent in a month, from the ledger."""

import re
from datetime import date

from pydantic import BaseModel, Field

from evaluation.core.errors import InvalidInput
from evaluation.operations.restores import ledger_warnings
from evaluation.runs.events import Event
from storage import batches, ledger, runs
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
    cap_reached: bool = Field(
        False, description="The cap is spent, or has had no room for a call. For this month only."
    )
    paused_runs: list[str] = Field([], description="Those that a cap has paused, and that wait. For this month only.")
    warnings: list[str] = Field(
        [], description="That the cap stops runs, and what the figures may lack after a restore."
    )


def usage_of(cursor: Cursor, project: str, month: str | None, cap_usd: float | None) -> MonthlyUsage:
    if not (found := re.fullmatch(r"([1-8][0-9]{3})-(0?[1-9]|1[0-2])", month or ledger.this_month())):
        raise InvalidInput(f"{month!r} is not a month. Write one such as {ledger.this_month()}.")
    month = f"{found[1]}-{found[2]:0>2}"
    [total] = ledger.month_by(cursor, project, month)
    is_now = month == ledger.this_month()
    reserved = batches.reserved_by(cursor, "project", project) if is_now else 0
    paused = runs.paused_by_cap(cursor, project) if is_now else []
    is_reached = False
    if is_now and cap_usd is not None:
        # A call needs room for its worst case, so a cap stops runs before it is all spent.
        has_refused = ledger.has_notice(cursor, project, month, cap_usd, Event.BUDGET_REACHED)
        is_reached = has_refused or total["cost_usd"] >= cap_usd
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
            "cap_reached": is_reached,
            "paused_runs": paused,
            "warnings": [*_cap_warnings(project, is_reached, bool(paused)), *ledger_warnings(cursor, project, month)],
        }
    )


def _cap_warnings(project: str, is_reached: bool, has_paused: bool) -> list[str]:
    if is_reached:
        return [
            "The cap is stopping runs: each pauses at a call that may cost more than is left. Resume them next month, "
            f"or once the operator has raised projects.{project}.monthly_budget_usd."
        ]
    return ["Runs that an earlier cap paused do not go on by themselves. Resume them."] if has_paused else []
