"""`make test-long` runs the same tests as `make test`, with more seeds, vendors, repeats and rows."""

import os
from collections import defaultdict
from itertools import count

IS_LONG = bool(os.environ.get("LONG_TESTS"))


def sized(usual, *, long):
    return long if IS_LONG else usual


def taking_turns(items):
    """Of a test that is marked `in_turn("vendor")`, each case keeps one vendor, and the next case the next one."""
    cases, turns = defaultdict(list), defaultdict(count)
    for item in items:
        marker = item.get_closest_marker("in_turn")
        if marker and not IS_LONG:
            others = [id(value) for name, value in item.callspec.params.items() if name not in marker.args]
            cases[item.function, *others].append(item)
    left_out = set()
    for alike in cases.values():
        del alike[next(turns[alike[0].path]) % len(alike)]
        left_out.update(alike)
    return [item for item in items if item not in left_out]
