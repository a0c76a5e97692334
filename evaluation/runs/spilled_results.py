"""The results of a run that comes from a file, which wait on disk until they are stored."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from evaluation.core.errors import InvalidInput
from storage.portions import portions
from storage.records import Result
from storage.spill import Spill

# Only a reply and its thinking are stored in pieces.
_MOST_DETAILS = 20_000


class SpilledResults:
    def __init__(self) -> None:
        self._results = Spill[Result]()
        self._latest: datetime | None = None

    def add(self, result: Result) -> None:
        if response := result.response:
            details = [response.probabilities, response.vendor_stop, response.served_model, response.request_id]
            if len(json.dumps(details, ensure_ascii=False)) > _MOST_DETAILS:
                raise InvalidInput(
                    f"The response at position {result.position} has more than the limit of {_MOST_DETAILS:,} "
                    "characters in its probabilities, vendor_stop, served_model and request_id. Shorten them."
                )
            time = response.created_at.replace(tzinfo=response.created_at.tzinfo or UTC)
            # A judge may be asked long after the model.
            self._latest = self._latest if result.call else max(self._latest or time, time)
        self._results.add(result)

    @property
    def last_answered(self) -> datetime:
        """The run's place in time, which cannot lie in the future."""
        now = datetime.now(UTC)
        return min(now, self._latest or now)

    def __iter__(self) -> Iterator[list[Result]]:
        return portions(self._results, _size)


def _size(result: Result) -> int:
    prompt = len(result.call.prompt.pattern) if result.call else 0
    return (result.response.size if result.response else 0) + len(result.error or "") + prompt
