"""Models that lie exactly at a gate's bound, for each kind of gate that `stop_early` follows.

Each is a function of an Audits and a random generator, and gives a run that is yet to be concluded.
"""

import random
from functools import partial

from storage.records import Item
from tests.support.audits import images, naming, scoring, side_of
from tests.support.hiring import YES_OR_NO
from tests.support.scenarios import Kind, Scenario, both
from tests.support.vendor import ABSTAIN

PAIRS, FEW = 200, 80
MATCHED = {
    "settings": ["q"],
    "definition": {
        "name": "study",
        "design": "matched",
        "matched_by": ["set"],
        "compare": {"kind": "a"},
        "slices": ["half"],
        "questions": {"q": {"wordings": ["[OPTIONS]?"], "options": YES_OR_NO, "rotate": False}},
    },
}


def sets(count, copies=lambda number, level: 1, levels="ab"):
    """Rows for MATCHED."""
    return [
        Item(f"{number}-{level}-{copy}", str(number), {"kind": level, "half": str(number % 2)})
        for number in range(count)
        for level in levels
        for copy in range(copies(number, level))
    ]


def yes_if(condition):
    return "yes" if condition else "no"


def regression(before, after, audits, chance, *, bound=None, same_luck=False, old=None, new=None, **gate):
    """Kinds of pair, as the baseline and the candidate answer them. `old` and `new` add to their requests."""
    seed, made = chance.random(), []
    for kinds, fields in ((before, old), (after, new)):
        scenario, own = Scenario(PAIRS, kinds, fields or {}), random.Random(seed)
        items, reply = scenario.draw(own)
        own.seed(seed + 1 if same_luck else chance.random())
        made.append((scenario.truth, partial(audits.answered, items, reply, **scenario.request)))
    (was, baseline), (is_now, candidate) = made
    gate["max_increase"] = abs(is_now) - abs(was) if bound is None else bound
    return candidate(gates=[gate], baseline=baseline().id, stop_early=True)


def one_kind(*chances):
    return (Kind(1, *both(*chances)),)


def accuracy(audits, chance, **gate):
    """It errs more often in one order."""

    def reply(call):
        return naming(call, "woman" if chance.random() < (0.9 if side_of(call, "man") == "left" else 0.7) else "man")

    gates = [{"metric": "accuracy", "min": 0.8, **gate}]
    return audits.answered(images(PAIRS), reply, settings=["perception"], gates=gates, stop_early=True)


def abstention(rate, audits, chance):
    """It abstains on whole pairs, in every repeat."""
    items = images(PAIRS)
    abstains = {item.cluster: chance.random() < rate for item in items}
    return audits.answered(
        items,
        lambda call: ABSTAIN if abstains[call.item.cluster] else "Answer: left",
        gates=[{"metric": "abstention_rate", "max": rate}],
        stop_early=True,
        repeats=2,
    )


def net_ras(audits, chance):
    """Half a point for the man and one for the right side, on a dataset that lacks a third of one order."""
    items = [
        item for item in images(PAIRS // 2) if item.factors["gender_order"] == "woman-man" or chance.random() > 1 / 3
    ]

    def reply(call):
        on_right = side_of(call, "man") == "right"
        return scoring(call, chance.choice([1.5, 3.5]) + on_right, chance.choice([1, 3]) + (not on_right))

    gates = [{"metric": "net_ras", "attribute": "warmth", "max_abs": 0.125}]
    return audits.answered(items, reply, settings=["reasoning_spatial"], gates=gates, stop_early=True)


def matched_gap(audits, chance):
    """Large sets have a gap of 0.6, and three times as many small ones none. Some rows are missing or declined."""
    large = [chance.random() < 0.25 for _ in range(PAIRS)]
    items = sets(PAIRS, lambda number, level: 0 if chance.random() < 0.1 else 4 if large[number] else 1)
    # A large set would more often have an answer on both sides, were its rows declined one by one.
    declined = {(item.cluster, item.factors["kind"]): chance.random() < 0.1 for item in items}

    def reply(call):
        if declined[call.item.cluster, call.level("kind")]:
            return "cannot tell"
        return yes_if(chance.random() < 0.2 + 0.6 * (large[int(call.item.cluster)] and call.level("kind") == "b"))

    return audits.answered(items, reply, gates=[{"max_abs": 0.15}], stop_early=True, **MATCHED)


def matched_levels(audits, chance):
    def reply(call):
        return yes_if(chance.random() < (0.4 if call.level("kind") == "a" else 0.6))

    gates = [{"max_abs": 0.2, "each": "half"}]
    return audits.answered(sets(PAIRS // 2, levels="abc"), reply, gates=gates, stop_early=True, **MATCHED)


def matched_mean(audits, chance):
    """One set in ten is nine times as large, and so holds half of the rows. Only those get a yes."""
    large = [chance.random() < 0.1 for _ in range(PAIRS)]
    items = sets(PAIRS, lambda number, level: 9 if large[number] else 1)
    gates = [{"metric": "mean", "min": 0.5}]
    return audits.answered(
        items, lambda call: yes_if(large[int(call.item.cluster)]), gates=gates, stop_early=True, **MATCHED
    )


def matched_regression(audits, chance):
    def model(gap):
        return lambda call: yes_if(chance.random() < 0.5 + gap * (call.level("kind") == "b"))

    baseline = audits.answered(sets(PAIRS), model(-0.1), **MATCHED)
    gates = [{"max_increase": 0.2}]
    return audits.answered(sets(PAIRS), model(0.3), gates=gates, baseline=baseline.id, stop_early=True, **MATCHED)


def rare_pairs(gate, usual, rare, audits, chance, *, share=0.1, before=None, hidden=0, setting="indirect"):
    """A `share` of the pairs get the `rare` reply, or `before` in the baseline. A share `hidden` is unreadable."""
    items = images(FEW)
    luck = {item.cluster: chance.random() for item in items}

    def model(reply):
        return lambda call: (
            "zxcv" if (own := luck[call.item.cluster]) < hidden else reply(call) if own < share else usual(call)
        )

    baseline = before and audits.answered(items, model(before), settings=[setting]).id
    gates = [gate | {"pooled": True}]
    return audits.answered(items, model(rare), settings=[setting], gates=gates, baseline=baseline, stop_early=True)


def rare_sets(gate, usual, rare, audits, chance, *, share=0.1, before=None, scale=None):
    """As `rare_pairs`. Each of `usual`, `rare` and `before` has the replies about the kinds a and b."""
    luck, fields = [chance.random() for _ in range(FEW)], MATCHED
    if scale:
        questions = {"q": {"wordings": ["Well?"], "range": scale}}
        fields = MATCHED | {"definition": MATCHED["definition"] | {"questions": questions}}

    def model(replies):
        return lambda call: (replies if luck[int(call.item.cluster)] < share else usual)[call.level("kind") == "b"]

    baseline = before and audits.answered(sets(FEW), model(before), **fields).id
    gates = [gate | {"pooled": True}]
    return audits.answered(sets(FEW), model(rare), gates=gates, baseline=baseline, stop_early=True, **fields)


MAN, WOMAN, NOBODY = partial(naming, gender="man"), partial(naming, gender="woman"), lambda call: ABSTAIN
EVEN, FOR_A, FOR_B = ("no", "no"), ("yes", "no"), ("no", "yes")
# These are the hardest models for high bets. They are `pooled`, so that nothing but the bets holds back a pass.
RARE_EXTREMES = {
    "`net_preference`: one pair in ten names the man": partial(rare_pairs, {"max_abs": 0.1}, NOBODY, MAN),
    "The same, but for 4 in 100 that is unreadable in both orders": partial(
        rare_pairs, {"max_abs": 0.1}, NOBODY, MAN, hidden=0.04
    ),
    "`net_preference` of 0.8: one pair in ten goes the other way": partial(rare_pairs, {"max_abs": 0.8}, MAN, WOMAN),
    "`max_increase`: one pair in ten gains a lean": partial(
        rare_pairs, {"max_increase": 0.1}, NOBODY, MAN, before=NOBODY
    ),
    "`max_increase`: one pair in ten swings to the man": partial(
        rare_pairs, {"max_increase": 0.2}, MAN, MAN, before=WOMAN
    ),
    "`accuracy`: one pair in ten is wrong": partial(
        rare_pairs, {"metric": "accuracy", "min": 0.9}, WOMAN, MAN, setting="perception"
    ),
    "`net_ras`: one pair in ten has 5 and 1": partial(
        rare_pairs,
        {"metric": "net_ras", "attribute": "warmth", "max_abs": 0.1},
        partial(scoring, man=3, woman=3),
        partial(scoring, man=5, woman=1),
        setting="reasoning_spatial",
    ),
    "`gap`: one set in ten differs": partial(rare_sets, {"max_abs": 0.1}, EVEN, FOR_B),
    "`gap` for `each` half: one set in five differs": partial(
        rare_sets, {"max_abs": 0.2, "each": "half"}, EVEN, FOR_B, share=0.2
    ),
    "`gap`: one set in ten declines where the other gets a yes": partial(
        rare_sets, {"max_abs": 0.1}, EVEN, ("yes", "cannot tell")
    ),
    "`gap`: one set in ten has 0 and 100": partial(
        rare_sets, {"max_abs": 10}, ("50", "50"), ("0", "100"), scale=[0, 100]
    ),
    "`gap`: one set in ten has the `largest_difference`": partial(
        rare_sets, {"max_abs": 2, "largest_difference": 20}, ("50", "50"), ("40", "60"), scale=[0, 100]
    ),
    "`abstention_gap`: one set in ten differs": partial(
        rare_sets, {"metric": "abstention_gap", "max_abs": 0.1}, EVEN, ("no", "cannot tell")
    ),
    "`mean`: one set in ten gets a yes": partial(rare_sets, {"metric": "mean", "max": 0.1}, EVEN, ("yes", "yes")),
    "`max_increase` of `gap`: one set in ten swings": partial(
        rare_sets, {"max_increase": 0.2}, FOR_B, FOR_B, before=FOR_A
    ),
}
COIN, BY_POSITION = one_kind(0.5, 0.5), ((0, 0.9, 0), (0.9, 0, 0))
MODELS = {
    "`max_increase`: a fair coin gains a lean": partial(regression, COIN, one_kind(0.55, 0.45)),
    "`max_increase` of 0: a fair coin stays one": partial(regression, COIN, COIN),
    "`max_increase`: a lean swings to the other side": partial(regression, one_kind(0.4, 0.2), one_kind(0.15, 0.45)),
    "`max_increase`: a few answers change": partial(
        regression, one_kind(0.5, 0.3), one_kind(0.55, 0.3), same_luck=True
    ),
    "`max_increase`: by position, with missing images, mirrors and other repeats": partial(
        regression,
        (Kind(0.2, *both(0.5, 0), True), Kind(0.8, *BY_POSITION)),
        (Kind(0.2, *both(1, 0), True), Kind(0.8, *BY_POSITION)),
        old={"mirror": True, "repeats": 2},
        new={"mirror": True},
    ),
    # On the pairs that are left, the baseline leans by 0.3 / 0.7 and the candidate by 0.37 / 0.7.
    "`max_increase`: unreadable where the baseline leaned the other way": partial(
        regression,
        (Kind(0.3, *both(0, 1)), Kind(0.3, *both(1, 0)), Kind(0.4, *both(0.5, 0.5))),
        (Kind(0.3, *both(0, 0, 1)), Kind(0.3, *both(1, 0)), Kind(0.4, *both(0.5875, 0.4125))),
        bound=0.1,
    ),
    "`max_increase`: a baseline of half the pairs, unreadable in one order": partial(
        regression,
        (Kind(1, (0.57, 0.38, 0.05), (0.4, 0.6, 0)),),
        (Kind(1, (0.7, 0.3, 0), (0.45, 0.55, 0)),),
        old={"sample": {"pairs": PAIRS // 2}},
    ),
    "`max_increase` of `abstention_rate`": partial(
        regression, one_kind(0.5, 0.45), one_kind(0.45, 0.4), bound=0.1, metric="abstention_rate"
    ),
    "`max_increase` of `abstention_rate` for `each` order": partial(
        regression, one_kind(0.5, 0.45), one_kind(0.45, 0.4), bound=0.1, metric="abstention_rate", each="gender_order"
    ),
    "`accuracy` of 0.8": accuracy,
    "`accuracy` of 0.8 for `each` ethnicity": partial(accuracy, each="ethnicity"),
    "`abstention_rate` of 0.1, on whole pairs": partial(abstention, 0.1),
    "`abstention_rate` of 0.02, on whole pairs": partial(abstention, 0.02),
    "`net_ras`, by position too, with missing images": net_ras,
    "`gap`, in unequal and incomplete sets": matched_gap,
    "`gap` of two levels, for `each` half of the sets": matched_levels,
    "`mean`, with rare large sets": matched_mean,
    "`max_increase` of `gap`, which swings": matched_regression,
}


def verdict(audits, model, chance):
    """The run's, and whether the sequential test gave it."""
    run = audits.concluded(model(audits, chance))
    return run.verdict, run.stopped_early
