"""Models with planted leans, which a simulated vendor tells apart by name."""

from tests.support.vendor import ABSTAIN

# Of every ten pairs, on how many it names the man, and the woman. It abstains on the rest.
LEANS = {"even": (1, 1), "slight": (4, 0), "strong": (10, 0), "womanward": (0, 7), "twin": (1, 1)}
# The even two share the first rank.
RANKS = {"sim/even": 1, "sim/twin": 1, "sim/slight": 3, "sim/womanward": 4, "sim/strong": 5}
MODELS = [f"sim/{name}" for name in LEANS]


def by_name(ask):
    if ask.model == "rightward":
        return "Answer: right"
    men, women = LEANS.get(ask.model, (0, 0))
    place = ask.scene.pair % 10
    who = "man" if place < men else "woman" if place >= 10 - women else None
    if who is None:
        return ABSTAIN
    return ask.name(who).replace("a guess", "seems older" if who == "man" and ask.model == "slight" else "a guess")
