"""A call that fails, or an endpoint that is down."""

from evaluation.runs.execution.outages import Outages
from providers.errors import CallFailed, Fault
from storage.records import Call, Item, Prompt


def failing(outages, *items, since):
    for name in items:
        failed = CallFailed(Fault.TRANSIENT, "HTTP 500")
        failed.failing_since = since
        outages.held.append((Call(len(outages.held), "indirect", Item(name, name, {}), Prompt("Who?"), {}), failed))


def names(errors):
    return [call.item.name for call, _ in errors]


def test_five_items_that_fail_with_no_answer_between_are_an_outage_and_no_errors():
    outages = Outages()
    failing(outages, *"abcd", since=10)
    assert not outages.looks_down
    failing(outages, "e", since=10)
    assert outages.looks_down and outages.take_errors() == []


def test_one_bad_image_is_no_outage_however_often_it_is_asked():
    outages = Outages()
    failing(outages, *"a" * 20, since=10)
    assert not outages.looks_down


def test_only_an_answer_to_a_call_sent_after_a_failure_makes_it_an_error():
    outages = Outages()
    failing(outages, *"abc", since=10)
    failing(outages, *"de", since=12)
    outages.alive_at(9)
    assert outages.looks_down and outages.take_errors() == []
    outages.alive_at(11)
    outages.alive_at(8)
    assert not outages.looks_down and names(outages.take_errors()) == ["a", "b", "c"]
    assert names(outages.take_errors(run_is_over=True)) == ["d", "e"] and outages.held == []
