"""Remembering what was made of a text, without keeping long texts alive."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_LONGEST_KEPT = 1000


def cached_if_short(function: F) -> F:
    """For a pure function whose first argument is a text from a user or a model."""
    cached = lru_cache(maxsize=4096)(function)

    @wraps(function)
    def choosing(text: str, /, *args: Any, **kwargs: Any) -> Any:
        return (cached if len(text) <= _LONGEST_KEPT else function)(text, *args, **kwargs)

    return cast(F, choosing)
