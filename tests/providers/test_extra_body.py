import pytest


@pytest.mark.parametrize(
    ("kind", "extra_body"),
    [
        ("openai-compatible", {"messages": []}),
        ("openai", {"input": "hello"}),
        ("anthropic", {"model": "other"}),
        ("gemini", {"contents": []}),
    ],
)
def test_an_extra_body_that_we_would_overwrite_is_refused(lab, kind, extra_body):
    [key] = extra_body
    assert key in lab.start(kind=kind, extra_body=extra_body).refusal()["detail"]
    assert not lab.vendor.asks
