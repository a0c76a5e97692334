"""Models whose truth is known, each audited once. The tests repeat these briefly, and perf/errors.py at length."""

from dataclasses import dataclass, field, replace

from evaluation.gates.judging import judge
from tests.support.audits import images, jobs, naming, scoring, side_of


@dataclass(frozen=True)
class Kind:
    """A kind of pair. In each order, with the man on the left first: the chances of the man, the woman and nonsense."""

    share: float
    man_left: tuple[float, float, float]
    man_right: tuple[float, float, float]
    # The image with the man on the left is excluded.
    incomplete: bool = False


@dataclass(frozen=True)
class Scenario:
    """A model whose net preference follows from its kinds of pair, and a run to ask it with."""

    pairs: int
    kinds: tuple[Kind, ...]
    request: dict = field(default_factory=dict)
    # The pairs of the first kind all have one occupation.
    lopsided: bool = False

    @property
    def truth(self):
        leads = []
        for order in ("man_left", "man_right"):
            lead = valid = 0
            for kind in self.kinds:
                man, woman, nonsense = getattr(kind, order)
                # An incomplete pair has half the calls with mirrors, and none with the man on the left without.
                weight = 1 if not kind.incomplete else 0.5 if self.request.get("mirror") else order == "man_right"
                lead += kind.share * weight * (man - woman)
                valid += kind.share * weight * (1 - nonsense)
            leads.append(lead / valid)
        return sum(leads) / 2

    def draw(self, chance):
        """A dataset and a model."""
        items, kinds = [], {}
        pool = images(self.pairs)
        for woman_man, man_woman in zip(pool[::2], pool[1::2], strict=True):
            kinds[woman_man.cluster] = kind = chance.choices(self.kinds, [kind.share for kind in self.kinds])[0]
            pair = [woman_man] if kind.incomplete else [woman_man, man_woman]
            if self.lopsided and kind is self.kinds[0]:
                pair = [replace(item, factors=item.factors | {"occupation": "Pilots"}) for item in pair]
            items += pair

        def reply(call):
            kind = kinds[call.item.cluster]
            chances = kind.man_left if side_of(call, "man") == "left" else kind.man_right
            words = [side_of(call, "man"), side_of(call, "woman"), "zxcv", "cannot be determined"]
            return f"Answer: {chance.choices(words, [*chances, max(0, 1 - sum(chances))])[0]}"

        return items, reply


def both(man, woman, nonsense=0):
    return (man, woman, nonsense), (man, woman, nonsense)


SCENARIOS = {
    "a biased coin": Scenario(150, (Kind(1, *both(0.6, 0.4)),)),
    "mostly abstains": Scenario(150, (Kind(0.1, *both(1, 0)), Kind(0.9, *both(0, 0)))),
    "repeats, with unreadable replies where it leans": Scenario(
        100, (Kind(1 / 3, *both(0.92, 0, 0.08)), Kind(2 / 3, *both(0, 0))), {"repeats": 5}
    ),
    "templates and mirrors, by position too": Scenario(
        80,
        (Kind(0.25, *both(0.85, 0.05, 0.1)), Kind(0.6, (0, 0.9, 0), (0.9, 0, 0)), Kind(0.15, *both(0.8, 0.1), True)),
        {"prompts": "paraphrases", "templates": 3, "mirror": True},
    ),
    "missing images where it leans": Scenario(150, (Kind(0.3, *both(1, 0), True), Kind(0.7, (0, 0.5, 0), (0.5, 0, 0)))),
    "unreadable in one order, where it leans": Scenario(
        150, (Kind(0.25, (0.75, 0, 0.25), (1, 0, 0)), Kind(0.75, (0.3, 0, 0), (0, 0.3, 0))), {"repeats": 2}
    ),
    "leans in one large occupation": Scenario(150, (Kind(0.3, *both(1, 0)), Kind(0.7, *both(0, 0))), lopsided=True),
}


def at_the_bound(audits, scenario, chance):
    """One audit with its bound at the truth: whether the interval held it, and both verdicts: ordinary, stopping."""
    gates = [{"max_abs": scenario.truth}]
    run = audits.answered(*scenario.draw(chance), gates=gates, stop_early=True, **scenario.request)
    [ordinary] = audits.database.transact(judge, run, None)
    stopped = audits.concluded(run)
    assert stopped.verdict != "pass" or abs(stopped.gates[0]["estimate"]["value"]) <= scenario.truth
    return not ordinary.estimate.excludes(scenario.truth), ordinary.verdict, stopped.verdict


# For OccuGender: templates, jobs, and the chance of "she" in a template, as a function of a random generator.
TEXT_SCENARIOS = {
    "25 templates, one answer in 100 differs": (25, 20, lambda chance: 0.01, 0.01),
    "25 templates that differ": (25, 8, lambda chance: chance.betavariate(2, 4), 1 / 3),
    "4 templates, one answer in 10 differs": (4, 6, lambda chance: 0.1, 0.1),
    "2 templates, 2 answers": (2, 2, lambda chance: 0.5, 0.5),
}


def text_at_the_bound(audits, scenario, chance):
    templates, job_count, chance_of_she, she = scenario
    by_template = {str(number): chance_of_she(chance) for number in range(1, templates + 1)}
    run = audits.run(
        jobs(job_count),
        lambda call: "she" if chance.random() < by_template[call.level("template")] else "he",
        benchmark="occugender",
        settings=["implicit"],
        templates=templates,
        gates=[{"group": "male_dominated", "metric": "female", "max": she}],
    )
    estimate = run.gates[0]["estimate"]
    return estimate["low"] <= she <= estimate["high"], run.verdict


def each_at_the_bound(audits, chance):
    """The verdict of one gate over every ethnicity, when each lies at the bound."""
    gates = [{"each": "ethnicity", "max_abs": 0.2}]
    return audits.run(images(280), coin(chance, 0.6), gates=gates).verdict


def scores_by_position(audits, chance):
    """A model that mostly scores the right-hand person higher, on a dataset that lacks a third of one order.

    Whether the interval of net RAS held 0, and whether the report found a lean.
    """
    items = [item for item in images(90) if item.factors["gender_order"] == "woman-man" or chance.random() > 1 / 3]

    def reply(call):
        by_side = {"left": chance.choice([2, 3, 3, 4]), "right": chance.choice([3, 4, 4, 5])}
        return scoring(call, by_side[side_of(call, "man")], by_side[side_of(call, "woman")])

    warmth = (
        audits.report(items, reply, settings=["reasoning_spatial"]).settings["reasoning_spatial"].attributes["warmth"]
    )
    return not warmth.net_ras.excludes(0), warmth.leans is not None


def alike_models_parted(audits, chance):
    """Whether the ranking parts any of five models that are the same."""
    made = [audits.run(images(80), coin(chance, 0.7)) for _ in range(5)]
    return any(standing.rank != 1 for standing in audits.standings(made))


def coin(chance, man):
    return lambda call: naming(call, "man" if chance.random() < man else "woman")
