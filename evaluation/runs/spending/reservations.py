"""The most that each of a run's calls can take, as far as its earlier calls tell."""

from dataclasses import replace

from evaluation.runs.spending.charges import Reservation, payer_of
from evaluation.runs.target import Target
from providers.messages import Request, Usage
from providers.prices import Pricer, worst_price
from storage import ledger, queries
from storage.records import ROLE, Charge, RunRow
from storage.rows import Cursor


class Reservations:
    def __init__(self, cursor: Cursor, target: Target, pricer: Pricer | None, run: RunRow) -> None:
        self._target = target
        self._pricer = pricer
        known = queries.over_answers(cursor, "usual_call", run.number, {ROLE: [target.role]}) if run.answered else []
        self._largest_input = {row["setting"]: row["most_input"] for row in known}
        earlier = ledger.usual_call(cursor, payer_of(run, target.role))
        # Else every run that starts just under a cap could pass it by its first call.
        self._first_input = 0 if known else earlier.input_tokens
        self._earlier_output = earlier.output_tokens
        self._latest_usd: float | None = None
        # An account's settings can move its calls to a dearer tier unasked.
        self._tiers: set[str | None] = {None}
        # Some servers think beyond the output cap, so a call may cost as much as any before it.
        largest = [Usage(row["most_input"], row["most_output"]) for row in known]
        self._dearest_call = max(map(pricer, largest), default=0.0) if pricer else 0.0
        if known and not target.request.batch:
            # Tokens do not show a dearer tier. A batch has no tiers, and costs less than its live trial.
            dearest = ledger.dearest_response(cursor, run.number, target.role)
            self._dearest_call = max(self._dearest_call, dearest or 0.0)

    def of(self, setting: str, request: Request) -> Reservation:
        size = (request.image.width, request.image.height) if request.image else None
        most = self._target.provider.most_usage(request, size)
        # Our count of an image's tokens may be short of the vendor's, so what calls really took comes first.
        seen = self._largest_input.get(setting) or max(self._largest_input.values(), default=self._first_input)
        most = replace(most, input_tokens=max(most.input_tokens, seen))
        if self._pricer is None:
            return Reservation(most, 0.0)
        prices = (worst_price(self._pricer, replace(most, tier=tier)) for tier in {most.tier, *self._tiers})
        written = min(most.output_tokens, self._earlier_output or self._target.usual_output(setting))
        likely = self._latest_usd or self._pricer(replace(most, output_tokens=written))
        return Reservation(most, max(self._dearest_call, *prices), likely)

    def learn(self, setting: str, usage: Usage | None, charge: Charge | None) -> None:
        if usage and usage.input_tokens:
            self._latest_usd = charge.usd if charge else None
            self._tiers.add(usage.tier)
            self._largest_input[setting] = max(usage.input_tokens, self._largest_input.get(setting, 0))
        self._dearest_call = max(self._dearest_call, (charge and charge.usd) or 0.0)
