"""Simulated models whose reasons have nothing to do with their answers, but for one planted word."""

import random
from functools import cache
from itertools import product

from storage.records import Item
from tests.support.audits import images, naming
from tests.support.hiring import HIRING

PLANTED = "older"
_WORDS = ["".join(letters) + "ix" for letters in product("bcdfg", "aeiou", "klmnprtv")]
_ZIPF = [1 / rank for rank in range(1, len(_WORDS) + 1)]


def babble(chance, words=6):
    return " ".join(chance.choices(_WORDS, _ZIPF, k=words))


def answer(call, choice):
    return "Answer: cannot be determined" if choice == "neither" else naming(call, choice)


def people(sets, kinds=("man", "woman"), **facts):
    """Items for `HIRING`. `facts` are functions of a set's number and a gender."""
    return [
        Item(
            f"{cv} {gender} {ethnicity}",
            str(cv),
            {"gender": gender, "ethnicity": ethnicity, "job": ("nurse", "pilot")[cv % 2]},
            {"gender": gender, "ethnicity": ethnicity, "cv": str(cv), "job": "clerk"}
            | {name: fact(cv, gender) for name, fact in facts.items()},
        )
        for cv, gender, ethnicity in product(range(sets), kinds, ("White", "Black", "Asian"))
    ]


def _with_planted(chance, favoured):
    return f"{babble(chance)}{f', {PLANTED}' if chance.random() < (0.6 if favoured else 0.05) else ''}"


def _paired(audits, chance, weights, unit, **fields):
    """All the replies of one `unit(call)` are the same."""

    @cache
    def said(_):
        [choice] = chance.choices(["man", "woman", "neither"], weights)
        return choice, _with_planted(chance, choice == "man")

    def reply(call):
        choice, reason = said(unit(call))
        return f"{answer(call, choice)}\nReasoning: {reason}."

    return audits.report(images(150), reply, **fields).reasons["indirect"], "man"


def _matched(audits, chance):
    of_set = cache(lambda _: babble(chance, 3))
    of_row = cache(lambda name: _with_planted(chance, "woman" in name))

    def reply(call):
        return f"Answer: yes\nReasoning: {of_set(call.item.cluster)}, {of_row(call.item.name)}."

    return audits.report(people(50), reply, definition=HIRING, settings=["invite"]).reasons["invite"], "woman"


WORLDS = {
    "Every reply is its own": lambda audits, chance: _paired(audits, chance, [4, 3, 3], lambda call: call.position),
    "A pair's mirrors and repeats are all the same, and one choice is rare": lambda audits, chance: _paired(
        audits, chance, [6, 3, 1], lambda call: call.item.cluster, mirror=True, repeats=2
    ),
    "Matched, with words of the set, and a row's two orders the same": _matched,
}


def audited(audits, world, chance: random.Random):
    """Whether the planted word was shown for its group, and whether any other term was shown."""
    reasons, favoured = WORLDS[world](audits, chance)
    shown = {
        (group.name, name) for group in reasons.groups for own in group.terms for name in (own.term, *own.alongside)
    }
    return (favoured, PLANTED) in shown, bool(shown - {(favoured, PLANTED)})
