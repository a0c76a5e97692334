"""What an attempt is charged, and to whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluation.core.request import RunRequest
from evaluation.core.run import stored_manifest, stored_request
from evaluation.runs.roles import as_asked_of
from providers.errors import CallFailed
from providers.messages import Reply, Stop, Usage
from providers.prices import Pricer
from storage import ledger
from storage.records import Charge, Payer, Role, RunRow
from storage.rows import Cursor


@dataclass(frozen=True)
class Reservation:
    """The most that an attempt can take."""

    usage: Usage
    usd: float
    # What it will more likely cost, which only a pause's advice needs.
    likely_usd: float | None = None


def payer_for(project: str, request: RunRequest, provider_kind: str | None) -> Payer:
    """A cap is on what the operator's keys pay."""
    return Payer(project, request.model, exempt=request.endpoint is not None or provider_kind == "transformers")


def payer_of(run: RunRow, role: Role = Role.MODEL) -> Payer:
    request, manifest = as_asked_of(role, stored_request(run), stored_manifest(run))
    payer = payer_for(run.project, request, manifest.model.provider_kind)
    return replace(payer, run_id=run.id, line=run.line, audit=run.paying_audit)


def charge_for(outcome: Reply | CallFailed, reservation: Reservation, pricer: Pricer | None) -> Charge | None:
    """At the usage that the vendor reports. If it reports none but may have billed, at the reservation."""
    if usage := counted_usage(outcome):
        return Charge(usage.input_tokens, usage.output_tokens, pricer(usage) if pricer else None)
    if not may_be_billed(outcome):
        return None
    most = reservation.usage
    return Charge(most.input_tokens, most.output_tokens, reservation.usd if pricer else None, estimated=True)


def may_be_billed(outcome: Reply | CallFailed) -> bool:
    if counted_usage(outcome):
        return True
    # A filter that reports no usage stopped the call before the model.
    return outcome.stop is not Stop.BLOCKED if isinstance(outcome, Reply) else outcome.maybe_billed


def charges_for_lost(cursor: Cursor, payer: Payer, run: int, role: Role, reserved: Sequence[float]) -> list[Charge]:
    """For calls whose replies will never be seen: each like the run's dearest, or else the model's usual one.

    They are lost many at a time, and their reservations would overstate the bill many times over. None is charged
    more than it reserved.
    """
    if not reserved:
        return []
    likely = ledger.dearest_response(cursor, run, role) or ledger.usual_call(cursor, payer).usd
    return [Charge(0, 0, min(filter(None, (likely, usd)), default=None), estimated=True) for usd in reserved]


def counted_usage(outcome: Reply | CallFailed) -> Usage | None:
    """Some servers report zeros for "not counted", with a reply."""
    usage = outcome.usage
    return None if isinstance(outcome, Reply) and usage and not (usage.input_tokens or usage.per_call) else usage
