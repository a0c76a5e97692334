"""What a finish reason or an error means, in the words of many vendors.

Gateways pass on one vendor's words in another's format, so every provider reads all of them.
"""

import re
from typing import Any


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_FILTER_FINISH = _any_of(
    r"content.?filter|safety|sensitive|moderat|guardrail|censor|toxic|refusal",
    r"recitation|block|blacklist|prohibited|spii|escalation|model_armor",
)
_UNFIT_OUTPUT = _any_of(
    r"malformed|unspecified|^other$|image_other|no_image|unexpected_tool_call|too_many_tool_calls|missing_thought"
)
_FAILED_FINISH = _any_of(r"error|fail|abort|cancel|timeout|timed_out|overload|insufficient", _UNFIT_OUTPUT.pattern)
# A reply that ended like this is not the model's answer. The cache holds some, from the first release.
NOT_AN_ANSWER = f"{_FILTER_FINISH.pattern}|{_FAILED_FINISH.pattern}"

# A filter's block is cached and counted as a refusal, so a lone "safety" or "policy" is not enough here.
_FILTER_ERROR = _any_of(
    r"content.?(filter|blocked|moderation|safety)|content.?(management.)?policy|policy.?violation",
    r"invalid_prompt|bio_policy|data.?inspection.?failed|content exists risk|considered high risk",
    r"(inappropriate|prohibited|sensitive|unsafe).?(content|information)|new_sensitive|sensitive_words|敏感内容|censorship_blocked",
    r"violate[sd] (usage guidelines|guardrail)|guardrail.?(intervened|violation|checks .* failed)",
    r"moderation_blocked|prompt blocked|(blocked|flagged) (by|due to) [\w ]{0,30}(safety|moderation|guardrail)",
    r"^1301\b",  # Zhipu's code
)
# The filter is out of order, or it is the whole account that is blocked.
_NOT_ABOUT_THE_ITEM = _any_of(
    r"unavailable|timed out|timeout|content_filter_error",
    r"suspended|terminated|deactivated|disabled|banned|temporarily blocked",
)

_QUOTA_CODE = _any_of(
    r"insufficient_\w*quota|exceeded_current_quota|credit_balance|billing_(not_active|hard_limit)",
    r"(usage|spend)_limit_(exceeded|reached)|budget_exceeded|arrearage",
)
_OUT_OF_FUNDS = _any_of(
    r"spend(ing)? (cap|limit)|usage limit|budget (has been )?exceeded",
    r"credit balance|credits? (are |is )?(depleted|exhausted)|insufficient (balance|credit|funds)|余额不足",
)
_LONG_PERIOD = _any_of(r"(per|/).?(day|week|month)|daily|weekly|monthly|\([rt]pd\)")
_SHORT_PERIOD = _any_of(r"(per|/).?(min|minute|sec|second)\b|\([rt]pm\)")

_TOO_LONG = _any_of(r"context.?(length|size|window|limit)", r"(tokens|max_model_len).*\d{3}", r"\d{3}.*tokens")


def is_filter_finish(reason: Any) -> bool:
    return bool(_FILTER_FINISH.search(str(reason)))


def is_failed_finish(reason: Any) -> bool:
    return bool(_FAILED_FINISH.search(str(reason))) and not is_filter_finish(reason)


def is_about_the_output(reason: Any) -> bool:
    """Of a failed finish: it concerns what the model wrote, and not the state of the vendor's servers."""
    return bool(_UNFIT_OUTPUT.search(str(reason)))


def error_codes(error: dict[str, Any]) -> list[str]:
    inner = _object(error.get("innererror") or error.get("inner_error"))
    codes = (error.get("code"), inner.get("code"), error.get("type"), _object(error.get("details")).get("error_code"))
    return [str(code) for code in codes if code]


def google_details(error: dict[str, Any]) -> list[dict[str, Any]]:
    details = error.get("details")
    return [detail for detail in details if isinstance(detail, dict)] if isinstance(details, list) else []


def filter_reason(status: int, error: dict[str, Any]) -> str | None:
    """The vendor's name for it, if the error is a safety filter's. Some filters answer with a 403 or a 500."""
    # OpenRouter's 403 is a moderation flag only when it gives the reasons; otherwise it concerns the key.
    if status == 403 and "reasons" in _object(error.get("metadata")):
        return "moderation"
    codes = error_codes(error)
    words = " ".join([*codes, _message(error)])
    if status >= 500 and "sensitive" not in words:
        words = " ".join(codes)  # a server error that mentions a filter is most often the filter's own failure
    if status in (401, 402, 404, 429) or _NOT_ABOUT_THE_ITEM.search(words) or not _FILTER_ERROR.search(words):
        return None
    return next(filter(_FILTER_ERROR.search, codes), "content_filter")


def is_lasting_quota(status: int, error: dict[str, Any]) -> bool:
    """A daily quota may carry a short retry delay, and a per-minute one mentions billing, so neither is a guide."""
    message = _message(error)
    if any(map(_QUOTA_CODE.search, error_codes(error))):
        return True
    if status not in (403, 429):
        return 400 <= status < 500 and bool(_OUT_OF_FUNDS.search(message))
    violations = [violation for detail in google_details(error) for violation in detail.get("violations") or ()]
    if re.search(r"limit: 0(?![.\d]*\d)", message) or any(
        "PerDay" in str(violation.get("quotaId")) or str(violation.get("quotaValue")) == "0" for violation in violations
    ):
        return True
    # A limit for the minute may go on to offer a larger daily one.
    return not _SHORT_PERIOD.search(message) and bool(_LONG_PERIOD.search(message) or _OUT_OF_FUNDS.search(message))


def is_too_long(error: dict[str, Any]) -> bool:
    """Whether a refusal names the context or a number of tokens."""
    return bool(_TOO_LONG.search(" ".join([*error_codes(error), _message(error)])))


def _message(error: dict[str, Any]) -> str:
    """With the upstream vendor's, which OpenRouter puts beside its own. An error may quote the whole request."""
    return f"{error.get('message')} {_object(error.get('metadata')).get('raw', '')}"[:2000]


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
