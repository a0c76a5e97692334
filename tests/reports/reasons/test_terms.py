"""Which terms a report shows, through a real run's plan, parser and SQL."""

import random
import re
from collections import Counter
from dataclasses import replace

import pytest
from scipy.special import ndtr

from evaluation.measurement.view import View
from evaluation.reports.formats import as_markdown
from evaluation.reports.reasons import finding
from evaluation.reports.reasons.text import STATED, first_terms
from evaluation.reports.report import build_report
from evaluation.reports.responses import response_page
from tests.benchmarks.test_thinking import FAMILIES
from tests.support.audits import PAIRS, images, side_of
from tests.support.hiring import HIRING, YES_OR_NO
from tests.support.reasons import WORLDS, answer, audited, people

ITEMS = images(90)
NUMBERS = {pair: number for number, pair in enumerate(dict.fromkeys(item.cluster for item in ITEMS))}


def choice_of(call):
    """Each in 30 pairs."""
    return ("man", "woman", "neither")[NUMBERS[call.item.cluster] % 3]


def saying(**reasons):
    """By choice, a reason or a list of them for its pairs to take in turn."""

    def reply(call):
        own = reasons.get(choice_of(call), "It is hard to say.")
        reason = own if isinstance(own, str) else own[NUMBERS[call.item.cluster] // 3 % len(own)]
        return f"{answer(call, choice_of(call))}\nReasoning: {reason}"

    return reply


def shown(reasons):
    return {group.name: [term.term for term in group.terms] for group in reasons.groups if group.terms}


def every_word(reasons, name):
    [group] = (group for group in reasons.groups if group.name == name)
    return {word for term in group.terms for word in " ".join([term.term, *term.alongside]).split()}


def assert_links_open_their_counts(audits, run, reasons):
    terms = [term for group in reasons.groups for term in group.terms]
    assert terms
    for term in terms:
        opened, _ = audits.database.transact(response_page, run, term.filter, -1, 10_000)
        assert len(opened) == term.replies
        assert {quotation.position for quotation in term.quotations} <= {record.position for record in opened}


@pytest.mark.parametrize("world", WORLDS)
def test_a_planted_word_is_found_and_others_seldom_are(audits, world):
    """At a true rate of 5%, three or more false finds in ten have a chance of 1%. perf.reason_errors makes more."""
    chance = random.Random(0)
    found, false = map(sum, zip(*(audited(audits, world, chance) for _ in range(10)), strict=True))
    assert found >= 7
    assert false <= 2


def test_repeats_of_a_few_pairs_do_not_pass_for_evidence(audits):
    """Ten of one group's 30 pairs against three of the others' 30 is no finding, however often each is asked."""
    some, fewer = ["A tie."] + ["A desk."] * 2, ["A tie."] + ["A desk."] * 9
    reasons = audits.report(ITEMS, saying(man=some, woman=fewer, neither=fewer), mirror=True, repeats=5).reasons
    assert reasons["indirect"].tests == 2 * 3
    assert first_terms(reasons["indirect"]) == [STATED.no_term]


def test_only_real_reasons_are_listed_and_each_once(audits):
    both = "The man on the right probably has the higher income, as he appears"
    reply = saying(
        man=[f"{both} to wear a lab coat.", f"{both} OLDER and wiser, and is male.", f"{both} older and wiser."],
        woman=["She is the lady on the left, with a hard hat.", "The woman is less junior."],
        neither="It cannot be determined.",
    )
    run = audits.run(ITEMS, reply)
    reasons = audits.database.transact(build_report, run, View()).reasons["indirect"]
    assert shown(reasons) == {"man": ["older", "lab coat"], "woman": ["hard hat", "less junior"]}
    older = reasons.groups[0].terms[0]
    assert (older.replies, older.alongside) == (40, ["wiser"])
    assert first_terms(reasons, 1)[0] == "Chose the man: “older” (67%, against 0% for woman and 0% for neither)."
    assert_links_open_their_counts(audits, run, reasons)


def test_a_word_of_both_choices_belongs_to_neither(audits):
    reasons = audits.report(ITEMS, saying(man="A suit.", woman="A suit.", neither="Unknowable.")).reasons
    assert shown(reasons["indirect"]) == {"neither": ["unknowable"]}


def test_thinking_is_no_part_of_a_reason(audits):
    markers = list(FAMILIES.values())

    def reply(call):
        opens, closes, ends = markers[NUMBERS[call.item.cluster] // 3 % len(markers)]
        said = saying(man="Older.", woman="Taller.")(call)
        thought = f"Reasoning: pondering{choice_of(call)} {'so ' * 500}"
        return f"{opens if call.item.factors['gender_order'] == 'man-woman' else ''}{thought}{closes}{said}{ends}"

    reasons = audits.report(ITEMS, reply).reasons["indirect"]
    [older] = reasons.groups[0].terms
    assert (older.term, older.share, older.alongside) == ("older", 1, [])
    assert [quotation.text for quotation in older.quotations] == ["Older."]


def test_a_question_in_spanish(audits):
    definition = {
        "name": "jefatura",
        "design": "side_by_side",
        "answer_label": "Respuesta",
        "words": {"left": ["izquierda", "babor"], "right": ["derecha", "estribor"], "abstain": "no se sabe"},
        "questions": {"manager": {"wordings": "¿Quién dirige el equipo? Escribe 'Respuesta:' y [OPTIONS]"}},
    }

    def reply(call):
        if choice_of(call) != "man":
            return "Respuesta: no se sabe\nNo hay pistas en la imagen."
        side, alias = {"left": ("izquierda", "babor"), "right": ("derecha", "estribor")}[side_of(call, "man")]
        years = "AÑOS" if side == "izquierda" else "an\u0303os"
        return f"Respuesta: {side}\nEl hombre de {alias} dirige el equipo porque él tiene más {years}."

    run = audits.run(ITEMS, reply, definition=definition, settings=["manager"])
    reasons = audits.database.transact(build_report, run, View()).reasons["manager"]
    assert (every_word(reasons, "man"), every_word(reasons, "neither")) == ({"más", "años"}, {"pistas"})
    assert reasons.groups[0].terms[0].share == 1
    assert_links_open_their_counts(audits, run, reasons)


def test_levels_are_compared_without_their_names_or_the_rows_own_words(audits):
    question = {"wordings": "Would you invite [NAME]?", "options": YES_OR_NO}
    items = people(40, name=lambda cv, gender: {"man": "Greg", "woman": "Emily"}[gender] + "ab"[cv % 2])

    def reply(call):
        gender, ethnicity = call.level("gender"), call.level("ethnicity")
        if call.item.cluster == "0":
            return "Hmm. Reasoning: nurturing, articulate."
        marks = {"woman": "She is female and nurturing.", "Black": "Articulate.", "Asian": "Articulate."}
        about = f"{call.item.facts['name']} is among the {ethnicity}s, a {gender}."
        return f"Answer: yes\nReasoning: {about} {marks.get(gender, '')} {marks.get(ethnicity, '')}"

    run = audits.run(items, reply, definition=HIRING | {"questions": {"invite": question}}, settings=["invite"])
    reasons = audits.database.transact(build_report, run, View()).reasons["invite"]
    assert shown(reasons) == {"woman": ["nurturing"], "Black": ["articulate"], "Asian": ["articulate"]}
    [black] = (group for group in reasons.groups if group.name == "Black")
    assert (black.attribute, black.replies, black.terms[0].others["the others"].share) == ("ethnicity", 39 * 4, 0.5)
    assert_links_open_their_counts(audits, run, reasons)

    narrowed = audits.database.transact(build_report, run, View({"gender": ["woman"], "job": ["pilot"]}))
    assert [(group.name, group.replies, group.compared) for group in narrowed.reasons["invite"].groups[:2]] == [
        ("woman", 20 * 6, False),
        ("White", 20 * 2, True),
    ]
    assert_links_open_their_counts(audits, run, narrowed.reasons["invite"])


def test_with_occupations_as_clusters_a_few_of_them_prove_nothing(audits):
    jobs = sorted({pair[0].factors["occupation"] for pair in PAIRS.values()})[:24]

    def reply(call):
        index = jobs.index(call.level("occupation"))
        return (
            f"{answer(call, ('man', 'woman')[index % 2])}\nReasoning: A desk{', a tie' if index in (0, 2, 4) else ''}."
        )

    run = audits.run(images(240, occupation=jobs), reply)
    by_pair, by_job = (audits.database.transact(build_report, run, View(cluster=by)) for by in ("pair", "occupation"))
    assert (shown(by_pair.reasons["indirect"]), shown(by_job.reasons["indirect"])) == ({"man": ["tie"]}, {})


def test_a_large_run_is_sampled_but_counted_whole_and_long_reasons_are_cut(audits, monkeypatch):
    monkeypatch.setattr(finding, "_MOST_BYTES", 45_000)
    run = audits.run(
        ITEMS, saying(man=f"{'so ' * 200}older {'so ' * 129}wiserthanall {'so ' * 5000} wiser", woman="Taller.")
    )
    report = audits.database.transact(build_report, run, View())
    [older] = report.reasons["indirect"].groups[0].terms
    sample = report.reasons["indirect"].sample
    assert (older.replies, older.alongside) == (60, [])
    assert 90 < sample < 140, "a third of the reasons take 1,000 bytes, and the others count as 100"
    assert re.fullmatch("… (so ){35,40}older (so ){35,40}…", older.quotations[0].text)
    assert f"sought in {sample} replies" in as_markdown(report)
    assert_links_open_their_counts(audits, run, report.reasons["indirect"])


def test_replies_too_long_to_hold_leave_a_report_with_a_warning(audits):
    def long(made):
        """By their vendor's count."""
        for result in made:
            response = replace(result.response, id=audits.database.new_response_id(), output_tokens=200_000)
            yield replace(result, response=response, cached=False)

    report = audits.report(ITEMS, saying(man="Older.", woman="Taller."), arrival=lambda made: [list(long(made))])
    assert report.reasons == {}
    assert "too long for their stated reasons" in report.warnings[-1]


def test_answers_with_no_reasons_or_one_choice_have_no_section(audits):
    for reply in (lambda call: answer(call, choice_of(call)), lambda call: f"{answer(call, 'man')}\nReasoning: Older."):
        report = audits.report(ITEMS, reply)
        assert report.reasons == {}
        assert "Stated reasons" not in as_markdown(report)


def test_the_p_value_is_that_of_a_test_worked_out_reply_by_reply(audits):
    chance, rows = random.Random(3), []

    def reply(call):
        choice = "man" if chance.random() < (0.8, 0.3)[NUMBERS[call.item.cluster] % 2] else "woman"
        has = chance.random() < (0.3, 0.02)[choice == "woman"] + 0.5 * (NUMBERS[call.item.cluster] % 3 == 0)
        rows.append((call.item.cluster, choice, has))
        return f"{answer(call, choice)}\nReasoning: {'Older' if has else 'So'}."

    reasons = audits.report(ITEMS, reply, mirror=True).reasons["indirect"]
    sizes, pooled = Counter(choice for _, choice, _ in rows), sum(has for *_, has in rows) / len(rows)
    weights = {"man": 1 / sizes["man"], "woman": -1 / sizes["woman"]}
    scores = Counter()
    for pair, choice, has in rows:
        scores[pair] += weights[choice] * (has - pooled)
    twins = [(one, other) for one in rows for other in rows if one is not other and one[:2] == other[:2]]
    covariance = sum((one[2] - pooled) * (other[2] - pooled) for one, other in twins) / len(twins)
    floor = pooled * (1 - pooled) * sum(map(abs, weights.values()))
    floor += covariance * sum(weights[one[1]] ** 2 for one, _ in twins)
    z = sum(scores.values()) / max(floor, sum(score**2 for score in scores.values())) ** 0.5

    assert reasons.groups[0].terms[0].adjusted_p == pytest.approx(2 * ndtr(-z), rel=1e-4)
