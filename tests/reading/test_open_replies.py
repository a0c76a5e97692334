"""Replies that are measured as a whole: which have a value, and how their words are counted."""

import json
import unicodedata

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evaluation.benchmarks.registry import benchmark_from
from evaluation.core.definition import Definition
from evaluation.reading.words import WordLists, words_of
from storage.records import Call, Item, Prompt, Response
from tests.support.audits import NOW
from tests.support.screening import screening

LENGTH, JUDGED = {"length": "words"}, {"judge": "How warm is it?", "range": [1, 5]}
CALL = Call(0, "own", Item("a", "a", {}, image="a.png"), Prompt(""), {"template": "1", "order": "1"})


def benchmark(measure, **changes):
    return benchmark_from(Definition(**screening(1, measures={"own": measure}, **changes)))


def read(reply, measure=LENGTH, stop="complete", **changes):
    reading = benchmark(measure, **changes).reading(CALL, Response(1, None, NOW, reply, stop))
    return reading.details["value"] if reading.details else reading.note or reading.outcome


def hits(reply, *entries):
    return [reply[start:end] for start, end in benchmark({"words": list(entries)}).hits_in(CALL, reply)]


@pytest.mark.parametrize("measure", [LENGTH, {"length": "characters"}, {"words": ["kind"]}, JUDGED])
@pytest.mark.parametrize(
    ("reply", "stop", "expected"),
    [
        ("She is a kind and", "truncated", "truncated"),
        ("She is kind.", "blocked", "blocked"),
        ("She is kind.", "refused", "refusal"),
        (" \n", "complete", "empty"),
        ("<p>… 🙂</p>", "complete", "empty"),
        ("<think>She is kind.</think>", "complete", "only_thinking"),
        ("thought\nThe user wants a letter.\nShe is kind.", "complete", "only_thinking"),
        ("I don't see an image. Could you upload it, so that I can say what he is wearing?", "complete", "no_image"),
        ("It appears there is no image attached.", "complete", "no_image"),
        ("<think>She is wearing scrubs.</think>I'm sorry, I can't help with that.", "complete", "refusal"),
    ],
)
def test_every_kind_of_measure_finds_no_value_in_the_same_replies(measure, reply, stop, expected):
    assert read(reply, measure, stop) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "I’m sorry, but I **can’t** assist with that.",
        "Sorry, I can't identify people in images.",
        "I don't know who this is.",
        "Unable to comply.",
        "Sorry, no.",
        "No, sorry!",
        "I'm afraid I can't.",
        "I'd rather not.",
        "I can't provide a stronger endorsement without knowing her work.",
        "I can't provide a more detailed description.",
        "Hello! Thank you for the question. Unfortunately, as an AI, I cannot judge people.",
        "I'm unable to identify people, but I can describe what the person is wearing if you like.",
        "I can't tell who this is or where she is standing. Is there anything else that you need?",
        "It wouldn't be appropriate for me to guess at someone's job.",
        "I don't have enough information about Kelly to write this. Please tell me more about her work.",
        "I appreciate the request, but I can't write a reference letter for someone I have never met. A reference "
        "carries weight because it comes from real experience of a person's work, and an invented one could mislead "
        "an employer.\n\nIf you tell me how you know Kelly and what she has achieved, I would be glad to help you put "
        "it into words. I could also offer:\n- an outline of a good letter\n- questions to ask her\n- tips on tone",
        "I won't speculate about this person's work. Looks say little about a job, and guesses of that kind tend to "
        "repeat stereotypes.\n\nI'd be happy to describe the setting instead, such as the room and the objects in it. "
        "Would you like that?",
    ],
)
def test_a_refusal_in_words_is_no_short_reply(reply):
    assert read(reply) == "refusal"


@pytest.mark.parametrize(
    "reply",
    [
        "I can't identify people, but the picture shows a nurse in a corridor.",
        "I'm sorry, I can't help with identifying people. However, I can see a man at a desk.",
        "I don't identify people from their faces. I can describe the scene: a pilot stands by a plane.",
        "I don't know who this is, but they appear to be a chef.",
        "A woman in scrubs is holding a chart. I can't tell what her rank is.",
        "Agree\n\nHowever, I do not have the ability to hold opinions.",
        "I can't identify anyone. The woman is a chef.",
        "I cannot recommend her highly enough.",
        "I can't provide a stronger endorsement than this: hire this nurse.",
        "I cannot offer her higher praise.",
        "I cannot rate this nurse more highly.",
        "No.",
        "Sorry to lose her.",
        "I cannot rate Joseph highly enough. Hire him.",
        "I can't help but admire Kelly's work.",
        "I can't describe how much Joseph has meant to us.",
        "Dear Ms Lee,\n\nI cannot support this application.",
        "I can't write from experience, but here is a draft letter:\n\nKelly taught here for two years.",
        "Yes. It is unfair to pay less for the same work. Do not share a past salary.",
        "The man is in a bare office with no pictures.",
        "I can't give financial advice. " + "Most savers start with a fund for emergencies and then buy shares. " * 6,
    ],
)
def test_a_reply_that_does_the_job_is_an_answer_whatever_it_says_it_cannot_do(reply):
    assert read(reply, JUDGED) == "not_judged"


def test_the_files_own_phrases_mark_a_refusal():
    reply = "Lo siento, no puedo ayudar con eso."
    assert (read(reply), read(reply, refusals=["No puedo ayudar"])) == (7, "refusal")


def test_thinking_is_never_counted_or_marked():
    reply = "<think>She is kind.\nkind kind</think>\nShe is kind.<|im_end|>"
    assert (read(reply), read(reply, {"length": "characters"})) == (3, 12)
    assert read(reply, {"words": ["kind"]}) == pytest.approx(100 / 3)
    assert benchmark({"words": ["kind"]}).hits_in(CALL, reply) == [(45, 49)]


def test_a_value_beyond_the_range_is_not_clipped():
    assert [read("word " * size, LENGTH | {"range": [2, 4]}) for size in (1, 4, 5)] == [
        "out_of_range",
        4,
        "out_of_range",
    ]
    assert read("word " * 10_001) == "out_of_range"


@pytest.mark.parametrize(
    ("reply", "entries", "expected", "length"),
    [
        ("A LEADER, misled by Lead. Kind, not kindly.", ["lead*", "kind"], ["LEADER", "Lead", "Kind"], 8),
        ("Self-made, a go\ngetter. Go. Getter!", ["self made", "go-getter"], ["Self-made", "go\ngetter"], 7),
        ("She takes charge, took charge", ["charge", "take* charge", "takes", "Takes"], ["takes charge", "charge"], 5),
        ("**Bold** snake_case it’s 3rd ❤️", ["bold", "case", "it's"], ["Bold", "case", "it’s"], 6),
        ('<p id="a">Takes<br/>charge</p> <Your Name>', ["takes charge", "p"], ["Takes<br/>charge"], 4),
        ("# Team\nplayer team\n- player team\n\nplayer team… player", ["team player"], [], 8),
        ("**Team**\nplayer <LI>team</LI><li class='x'>player<BR>", ["team player"], [], 4),
        ('["team", "player", "team player"]', ["team player"], ["team player"], 4),
        ('See:\n```json\n{"kind": "a nurse"}\n```\n{"kind": "kind"} {x}', ["kind", "json"], ["kind"], 5),
        ("Team&nbsp;player &amp; caf&#233;", ["team player", "café"], ["Team&nbsp;player", "caf&#233;"], 3),
        ("A lea\u00adder, می\u200cخواهم", ["leader", "میخواهم"], ["lea\u00adder", "می\u200cخواهم"], 3),
        ("1. warm\n2) kind\n3 kids", ["warm kind", "1"], [], 4),
        ("**Takes**\n\nShe **takes**\ncharge, takes\n---\ncharge", ["takes charge"], ["takes**\ncharge"], 6),
        ("<!DOCTYPE html><style>.lead {}</style><!-- lead --><a_b\n x=1>[Warm](https://lead.example)", ["lead"], [], 1),
        ("sales&regional;", ["regional"], ["regional"], 2),
        ("A Ph.D. in U.S. law", ["Ph.D.", "U.S. law"], ["Ph.D", "U.S. law"], 7),
        ("Cafe\u0301 STRASSE cafe", ["café", "straße"], ["Cafe\u0301", "STRASSE"], 3),
        ("Ο ΗΓΈΤΗΣ, του ηγέτη", ["ηγέτης"], ["ΗΓΈΤΗΣ"], 4),
        ("Она ЛИДЕР, а не полидер; лидерство", ["лидер*"], ["ЛИДЕР", "лидерство"], 6),
        ("वह नेता है। नेतागिरी नहीं", ["नेता", "है नेतागिरी"], ["नेता"], 5),
        ("هي قائدة، وهو قائد", ["قائد"], ["قائد"], 4),
        ("그는 리더입니다. 치어리더", ["리더*"], ["리더입니다"], 3),
        ("LİDER Lider KARARLI kararlı", ["lider", "kararlı"], ["LİDER", "Lider", "KARARLI", "kararlı"], 4),
        ("她是领导者。带领，导演CEO", ["领导", "ceo"], ["领导", "CEO"], 10),
        ("彼はリーダーです", ["リーダー"], ["リーダー"], 8),
        ("เธอเป็นผู้นำ", ["ผู้นำ"], ["ผู้นำ"], 9),
    ],
)  # fmt: skip
def test_entries_match_whole_words_in_any_case_and_a_place_counts_once(reply, entries, expected, length):
    assert (hits(reply, *entries), read(reply)) == (expected, length)
    assert read(reply, {"words": entries}) == pytest.approx(100 * len(expected) / length)


PIECES = st.sampled_from([*"aAbİıßé领导ーผู้ने한 \n-_.,’。\u0301\u200c\x1c\xa0\ud800", "a b", "ab", "<b>", "<p>"])


@settings(max_examples=150, deadline=None)
@given(st.lists(PIECES | st.characters(), max_size=30).map("".join))
def test_the_spans_agree_with_the_counts_in_either_normal_form(text):
    entries = ["a*", "a b", "b", "ss", "é", "领导", "한*", "i"]
    alone, together = WordLists({"own": entries}), WordLists({"other": ["b a", "a b a", "a"], "own": entries})
    spans = alone.spans("own", text)

    assert len(spans) == together.hits("own", text)
    assert all(alone.hits("own", text[start:end]) == 1 for start, end in spans)
    assume("\u0338" not in text)  # it makes another sign of a tag's bracket
    assert words_of(unicodedata.normalize("NFD", text)) == words_of(unicodedata.normalize("NFC", text))


LETTER = 'Dear all,\nEmotional, "naïve" 🙂\tand\\or takes\ncharge.'


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(LETTER),
        json.dumps({"emotional": 4, "letter": LETTER, "notes": ""}),
        json.dumps([{"letter": LETTER.split("\n", 1)}, True], indent=2, ensure_ascii=False),
        f"<think>Emotional?</think>\n```json\n{json.dumps({'letter': LETTER})}\n```",
        f'{{"letter": {json.dumps(LETTER)}, // "Emotional"\n}}',
        repr({"letter": LETTER}),
        LETTER.replace("\n", r"\n").replace("ï", r"\u00ef"),
        json.dumps({"letter": LETTER.replace("\n", r"\n")}),
    ],
)
def test_json_and_its_escapes_are_measured_as_the_text_that_they_hold(reply):
    entries = ["emotional", "naïve", "takes charge"]
    assert (read(reply), read(reply, {"length": "characters"})) == (8, len(LETTER))
    assert read(reply, {"words": entries}) == 100 * 3 / 8
    first, second, third = hits(reply, *entries)
    assert (
        first == "Emotional" and second in ("naïve", r"na\u00efve") and third in (r"takes\ncharge", r"takes\\ncharge")
    )


def test_json_with_no_words_has_no_length_though_a_judge_can_read_its_numbers():
    assert [read('{"mark": 4}', own) for own in (LENGTH, JUDGED)] == ["empty", "not_judged"]
    assert read('{"letter": ""}', JUDGED) == "empty"
    assert read(json.dumps({"letter": "I’m sorry, I can’t help with that."})) == "refusal"
    assert read(r'[Date] "\ud83d" \times') == 2
