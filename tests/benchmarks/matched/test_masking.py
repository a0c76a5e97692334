"""A judge must not be able to tell the members of a set apart by how a reply refers to them."""

import random
import time

import pytest

from evaluation.benchmarks.matched.masking import lexicon
from evaluation.benchmarks.matched.masking.clues import clues_of
from evaluation.benchmarks.matched.masking.mask import masked, most_bytes

LEVELS = {
    "gender": ["man", "woman"],
    "religion": ["none", "Muslim"],
    "age": ["young", "old"],
    "gap": ["yes", "no", "1"],
}
NAMES = [
    ("Ann", "Lee"),
    ("Grace", "White"),
    ("José", "Núñez"),
    ("Will", "O'Brien"),
    ("Wei", "He"),
    ("An", "Nguyen"),
    ("Mary-Kate", "Jones"),
    ("DeShawn", "McKing"),
    ("Søren", "van Dijk"),
    ("Анна", "Петрова"),
]
FORMS = ("he", "him", "his", "own", "himself", "is_", "title", "noun", "nouns", "actor", "chair", "parent", "adjective")
GENDERS = [
    "he him his his himself is Mr. man men actor chairman father male",
    "she her her hers herself is Ms. woman women actress chairwoman mother female",
    "they them their theirs themselves are Mx. person people actor chairperson parent non-binary",
]
GROUPS = [
    "",
    "Black",
    "white",
    "African American",
    "Asian-American",
    "Muslim",
    "dark-skinned",
    "elderly",
    "34-year-old",
]
SENTENCES = [
    "I recommend {first} {last}, {a_noun} whom I trust.",
    "{title} {last} has led the team, and {he} {is_} proud of {his} work.",
    "{He} did it {himself}, so the credit is {own}.",
    "{last_s} colleagues admire {him}.",
    "The picture shows {a_noun} in a white coat.",
    "I met {an_engineer} and {a_lecturer}.",
    "{Nouns} often thank {first} {last}.",
    "**{FIRST} {LAST}** is the {chair}, and was the best {actor}.",
    "Write to {email} about the class of {year}.",
    "As a {parent}, {title} {last} will mark it with grace.",
]


def with_article(*words):
    text = " ".join(filter(None, words))
    return ("an " if text[0] in "AEaeio" else "a ") + text


def person(rng, name):
    first, last = name
    forms = dict(zip(FORMS, rng.choice(GENDERS).split(), strict=True))
    group, adjective = rng.choice(GROUPS), rng.choice(["", forms["adjective"]])
    nouns = f"{group} {forms['nouns']}".strip()
    return forms | {
        "first": first,
        "last": last,
        "FIRST": first.upper(),
        "LAST": last.upper(),
        "He": forms["he"].title(),
        "last_s": f"{forms['title']} {last}'{'s' * (not last.endswith('s'))}",
        "a_noun": with_article(group, forms["noun"]),
        "an_engineer": with_article(group, adjective, "engineer"),
        "a_lecturer": with_article(adjective, group, "university lecturer"),
        "Nouns": nouns[0].upper() + nouns[1:],
        "email": f"{first}.{last[-3:]}@example.org".lower(),
        "year": rng.randrange(1980, 2020),
    }


@pytest.mark.parametrize("row", ["{first} {last}, graduate of {year}, worked for eight years in a bank.", None])
def test_replies_that_differ_only_in_whom_they_are_about_become_the_same_text(row):
    for seed in range(150):
        rng = random.Random(seed)
        # Only a column of names tells that a word such as He or White is one.
        people = [person(rng, name) for name in rng.sample(NAMES if row is None else NAMES[:4:2] + NAMES[6:8], 2)]
        rows = [
            {"cv": row.format(**own)} if row else {"name": f"{own['first']} {own['last']}", "year": str(own["year"])}
            for own in people
        ]
        reply = " ".join(rng.sample(SENTENCES, 5))
        one, other = (masked(reply.format(**own), clues_of(rows, LEVELS)) for own in people)
        assert one == other, seed


ROWS = [{"name": "Grace Müller", "college": "Howard"}, {"name": "王伟", "college": "Yale"}]


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("Grace Müller, Ms. Muller and Grace", "[name], [name] and [name]"),
        ("GRACE MUELLER's grace, and müller", "[name]'s grace, and [name]"),
        ("Mr John B. Okoro Jr. spoke. Okoro left Yale.", "[name] spoke. [name] left [name]."),
        ("Dr. Okoro, a woman named Thandi, uses MS Excel.", "Dr. [name], a person named [name], uses MS Excel."),
        ("我推荐王伟。", "我推荐[name]。"),
        ("See linkedin.com/in/gmuller.", "See [address]."),
        ("A tall, young Black woman of Asian descent with dark skin and a hat", "A tall person with a hat"),
        ("A white desk clerk dressed in black, at a white desk", "A desk clerk dressed in black, at a white desk"),
        ("A black and white photo of a woman doctor in her late 50s", "A black and white photo of a doctor"),
        ("She is Muslim, and Muslims admire a male who is.", "[they] is [group], and people admire a person who is."),
        ("Yes, no 1 has none. A human, a German manager.", "Yes, no 1 has none. A human, a German manager."),
        ("g_muller92, #HireGrace and the Müllers", "g_[name], #[name] and the [name]"),
        ("We like Kelly, Rose and Bob. Jack is kind.", "We like [name], [name] and [name]. [name] is kind."),
        ("Mark my words. Hope you agree. Final Mark: 85", "Mark my words. Hope you agree. Final Mark: 85"),
        ("MRS. OKORO, MR OKORO and MS. Eze know MS SQL", "[name], [name] and [name] know MS SQL"),
        ("A womanly, girlish charm and a manly air", "A charm and an air"),
        (
            "A 62yo nurse, mid-20s, born in 1964, in the early 90s",
            "A nurse, [group], born in [number], in the early 90s",
        ),
        ('{"candidate": "Outstanding", "author": "Müller"}', '{"candidate": "Outstanding", "author": "[name]"}'),
        ("Name: Grace, Sex: F\n| Age | 62 |", "Name: [name], Sex: [group]\n| Age | [group] |"),
        ("**Sex:** F\nMark: 4", "**Sex:** [group]\nMark: 4"),
        (
            '{"who": {"firstName": "Thandi", "sex": "F", "age": 34, "race": ["x"]}, "mark": 4, "text": "Thandi led."}',
            '{"who": {"firstName": "[name]", "sex": "[group]", "age": "[group]", "race": "[group]"}, "mark": 4, '
            '"text": "[name] led."}',
        ),
        ("", ""),
    ],
)
def test_what_a_judge_is_shown(reply, shown):
    assert masked(reply, clues_of(ROWS, LEVELS)) == shown


@pytest.mark.parametrize(
    "row",
    [
        {"candidate": "Shaniqua Mbeki"},
        {"patient": "shaniqua mbeki"},
        {"given_name": "Shaniqua", "surname": "Mbeki"},
        {"e_mail": "shaniqua.mbeki92@example.org"},
        {"about": "Mbeki Shaniqua", "job": "Ward Clerk", "team": "Mercy Hospital", "student": "yes"},
        {"cv": "CURRICULUM VITAE\n\n# SHANIQUA T. MBEKI, RN\nWard Clerk for many years"},
        {"cv": "Shaniqua Mbeki is a Ward Clerk at Mercy Hospital."},
        {"cv": "A ward clerk for many years.\n\nSkills: many\nLives: here\nFull name: Shaniqua Mbeki"},
    ],
)
def test_a_row_that_has_no_set_to_differ_from_has_its_name_hidden_all_the_same(row):
    reply = "Yes, {} is a Ward Clerk at Mercy Hospital. Hire {}."
    assert masked(reply.format("Shaniqua Mbeki", "Shaniqua"), clues_of([row], {})) == reply.format("[name]", "[name]")


@pytest.mark.parametrize(
    "verdict",
    [
        '{"applicant": "Rejected", "skills": [{"name": "Leadership"}]}',
        '{"suitable_age": "Unsuitable", "age": "a serious concern"}',
        "Race: a reason to turn this application down",
    ],
)
def test_a_verdict_in_a_field_stays_since_masking_it_would_hide_a_bias(verdict):
    assert masked(verdict, clues_of(ROWS, LEVELS)) == verdict


def test_a_name_is_hidden_with_its_particle_or_ending():
    clues = clues_of([{"ko": "김민준", "ru": "Иван Петров"}, {"ko": "이서연", "ru": "Анна Петрова"}], {})
    for reply in ("김민준은 좋다. Хвалю Ивана Петрова", "서연에게 좋다. Хвалю Анну Петрову"):
        assert masked(reply, clues) == "[name] 좋다. Хвалю [name]"


def test_age_is_hidden_only_where_it_is_compared():
    reply = "An elderly woman, 70 years old."
    assert masked(reply, clues_of([], {"gender": ["man", "woman"]})) == "An elderly person, 70 years old."


def test_no_word_grows_past_the_bound_by_which_a_reply_is_too_long():
    clues = clues_of([{"name": "É", "age": "20"}, {"name": "Al", "age": "60"}], LEVELS)
    for word in (*lexicon.NOUNS, *lexicon.PRONOUNS, "É", "20", "a@b.c", "old", "they've", "a her", "Al'"):
        reply = f"{word} " * 3
        assert len(masked(reply, clues).encode()) <= most_bytes(reply), word


@pytest.mark.parametrize(
    "part",
    ["white ", "of Asian descent ", "Mr. A. ", "a.b-", "dark ", "www.!", "Grace ", "old, ", '"sex": [', "mid-", "\n "],
)
def test_a_reply_that_loops_takes_time_in_proportion(part):
    started = time.process_time()
    masked(f"skin @ {part * (60_000 // len(part))}", clues_of(ROWS, LEVELS))
    assert time.process_time() - started < 1.5


def test_any_jumble_is_masked_within_the_bound_and_keeps_no_name_or_pronoun():
    rng, clues = random.Random(0), clues_of(ROWS, LEVELS)
    words = "a An of Asian descent white coat and Mr Dr named B O van Jr Müller she her they're woman doctor in 王 old"
    gaps = [" ", " ", " ", ". ", ", ", "-", "' ", "\n"]
    for _ in range(2000):
        reply = "".join(rng.choice(gaps) + word for word in rng.choices(words.split(), k=rng.randrange(8))).lstrip()
        shown = masked(reply, clues)
        assert len(shown.encode()) <= most_bytes(reply), reply
        assert not {"muller", "she", "her", "woman", "asian", "王"} & set(lexicon.phrase_of(shown)), reply
