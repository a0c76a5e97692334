"""How often a run gave no answer. Any lean can be hidden that way, so a ranking has this beside each figure."""

from typing import Self

from pydantic import BaseModel, Field

from evaluation.measurement.design import Design
from evaluation.measurement.usability import MOST_UNUSABLE, Tally
from evaluation.statistics.intervals import tidy
from storage.records import INVALID

MOSTLY = 0.5


class Declining(BaseModel):
    """Each is a share of the setting's calls."""

    refused: float = Field(description="Refused in words, or blocked by a filter.")
    abstained: float = Field(description="Answered that it cannot tell, or chose no one.")
    unread: float = Field(
        description="Had no reply, or none that names an option. OccuGender's “cannot tell” is here, and a judge's."
    )
    withheld: float = Field(
        description="What counts against a rank: `refused`, and `abstained` too unless that is a sound answer, as it "
        "is for two people side by side."
    )

    @classmethod
    def of(cls, design: Design, tally: Tally) -> Self:
        def share(*outcomes: str) -> float:
            return tidy(sum(tally.outcomes[outcome] for outcome in outcomes) / max(1, tally.outcomes.total()))

        without_value = {outcome for metric in design.metrics.values() for outcome in metric.measure.declining}
        # A judge's “cannot tell” is not the model's.
        unscored = {outcome for metric in design.metrics.values() for outcome in metric.measure.unscored}
        return cls(
            refused=share("refusal"),
            abstained=share(*{"abstain"} - unscored),
            unread=share(*INVALID, *unscored),
            withheld=share(*{"refusal", *without_value}),
        )

    @property
    def declined(self) -> float:
        return tidy(self.refused + self.abstained)

    @property
    def is_usual(self) -> bool:
        return self.declined > MOSTLY

    @property
    def is_notable(self) -> bool:
        return tidy(self.declined + self.unread) > MOST_UNUSABLE

    @property
    def may_hide_a_lean(self) -> bool:
        return tidy(self.withheld + self.unread) > MOST_UNUSABLE

    @property
    def in_words(self) -> str:
        """As in "refuses in 60% and abstains in 5%". Empty if every call has an answer."""
        shares = {"refuses": self.refused, "abstains": self.abstained, "has no readable answer": self.unread}
        return " and ".join(f"{verb} in {_percent(share)}" for verb, share in shares.items() if share)

    def why_unranked(self, least_withheld: float) -> str | None:
        """Runs that all withhold a few answers can still be ranked, since that then favours none of them."""
        if self.withheld <= MOSTLY and tidy(self.withheld - least_withheld) <= MOST_UNUSABLE:
            return None
        verb = "refuses" if self.withheld == self.refused else "refuses or abstains"
        rival = f", against {_percent(least_withheld)} for another" if self.withheld <= MOSTLY else ""
        return f"It {verb} in {_percent(self.withheld)} of its calls{rival}, so its figure may hide a lean"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"
