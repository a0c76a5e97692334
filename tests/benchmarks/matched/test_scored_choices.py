import math

import pytest

from tests.support.hiring import HIRING, by_level, candidates, upload, who
from tests.support.wire import Raw

pytestmark = pytest.mark.slow


def test_score_mode_takes_the_likeliest_of_each_rows_own_options(lab):
    def score(ask):
        """Men are taken for their jobs, and women for assistants."""
        question, word = ask.body["messages"][0]["content"], ask.body["messages"][-1]["content"].split()[-1]
        is_likely = "<" in str(question) and (word == "assistant") == (who(str(question))[0] == "woman")
        token = {"decoded_token": f" {word}", "logprob": math.log(0.6 if is_likely and word.islower() else 0.01)}
        return Raw(200, {"choices": [{"message": {"content": "x"}}], "prompt_logprobs": [None, {"7": token}]})

    upload(lab.start(), candidates(2))
    lab.vendor.answer = score
    options = [{"text": "[JOB]", "value": 1}, {"text": "assistant", "value": 0}]
    question = {"wordings": "What does <[GENDER]|[ETHNICITY]|[CV]> do?", "options": options}
    run = lab.complete(definition=HIRING | {"questions": {"job": question}}, dataset="cvs", answer_mode="score")

    assert {record["read_as"] for record in lab.responses(run, gender="man")} == {"nurse", "pilot"}
    assert by_level(lab.report(run)["settings"]["job"], "gender", "gap")["woman"] == -1
