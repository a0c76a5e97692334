"""The bets on how many of a gate's answers are unusable."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from evaluation.core.grouping import grouped
from evaluation.measurement.design import Usability
from evaluation.measurement.loading import Answers
from evaluation.measurement.usability import MOST_UNUSABLE, too_unusable
from evaluation.statistics.betting import BOLD, Bettor
from storage.records import Call, Reading

# In place of a compared level: all of a gate's calls.
ALL = ""
# With a usable answer in a smaller share of the clusters, there is next to nothing to judge.
_FEWEST_USABLE = 0.15

# A cluster's readings, in the groups that fail independently. Repeats and templates on one image fail together.
Groups = Mapping[tuple[str, ...], Sequence[Reading]]


class UsabilityTest:
    """It follows the unusable share of some calls, and bets on which side of the limit it lies."""

    def __init__(
        self, is_usable: Usability, among: str, largest: tuple[float, float], tests: int, *, is_strict: bool
    ) -> None:
        """`largest` has the most calls of a cluster and of a group. If `is_strict`, a pass needs a won bet too."""
        self._is_usable, self._among = is_usable, among
        self._largest_cluster, self._largest_group = largest
        self._under, self._over = Bettor() if is_strict else None, Bettor(tests)
        self._calls = self._unusable = 0
        self._notes: set[str | None] = set()
        self.doubt: str | None = None

    @property
    def allows_a_pass(self) -> bool:
        return not self.doubt and (self._under.won if self._under else self._calls > 0)

    @property
    def shown_over(self) -> bool:
        return self._over.won and bool(self.doubt)

    def see(self, groups: Groups) -> None:
        excess = 0.0
        for readings in groups.values():
            unusable = [reading for reading in readings if not self._is_usable(reading.outcome, reading.note)]
            self._calls += len(readings)
            self._unusable += len(unusable)
            self._notes.update(reading.note for reading in unusable)
            allowed = MOST_UNUSABLE * len(readings)
            if self._under:
                self._under.see((allowed - len(unusable)) / (1 - MOST_UNUSABLE) / self._largest_group)
            excess += sum(map(_is_final, unusable)) - allowed
        self._over.see(excess / MOST_UNUSABLE / self._largest_cluster)
        self.doubt = too_unusable(self._unusable / self._calls, self._among, self._notes)


class NoUsableAnswersTest:
    """Whether next to no cluster has a usable answer, in one of the two orders or in both."""

    def __init__(self, is_usable: Usability) -> None:
        self._is_usable = is_usable
        self._bettors: dict[tuple[str, ...], Bettor] = defaultdict(lambda: Bettor(2, BOLD))
        self.shown = False

    def see(self, groups: Groups) -> None:
        for group, readings in groups.items():
            none_is_usable = all(_is_final(own) and not self._is_usable(own.outcome, own.note) for own in readings)
            self._bettors[group].see(none_is_usable / (1 - _FEWEST_USABLE) - 1)
            self.shown |= self._bettors[group].won


def group_of(call: Call, apart: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(call.level, apart))


def groups_of(answers: Answers, apart: Sequence[str]) -> Groups:
    return grouped((group_of(call, apart), reading) for call, reading in answers)


def _is_final(reading: Reading) -> bool:
    """An error is no reason to give up: it may be an outage, and can be asked again."""
    return reading.outcome != "error"
