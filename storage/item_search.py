"""Finding a run's items by a name or by their own text, such as one CV among thousands."""

from storage.long_values import in_overlapping_parts
from storage.rows import Cursor, first_column, holds, storable, to_json

# Facts are searched as JSON, without its keys, and without the digests that stand for the texts that items share.
_KEYS_AND_DIGESTS = r'"\w+": ?("[0-9a-f]{32}")?'
# A search box has one line, so any run of spaces and line breaks counts as one space. In JSON an escaped backslash
# does too, since the letter after it would otherwise be taken for an escape.
_SPACES, _SPACES_IN_JSON = r"\s+", r"(\s|\\[nrt\\])+"
# In characters. A stored text may have this many more spaces than a search that finds it across two of its pieces.
_SLACK = 200


def items_with(cursor: Cursor, run: int, text: str) -> list[str]:
    """Gives their names. A set's or an item's whole name finds it alone, so that "cv1" does not find "cv12" too."""
    parameters = {"run": run, "text": storable(text)}
    named = "SELECT name FROM items WHERE run = $run AND lower($text) IN (lower(cluster), lower(name))"
    if found := first_column(cursor, named, parameters):
        return found
    in_json = to_json(text)[1:-1]
    overlap = len(in_json) + _SLACK
    facts = in_overlapping_parts("(SELECT name, facts::VARCHAR AS facts FROM own)", "name", "facts", overlap)
    in_facts = _holds_words("regexp_replace(part, $skipped, '', 'g')", "$in_json", _SPACES_IN_JSON)
    texts = "(FROM prompts WHERE run = $run AND number IN (SELECT number FROM shared))"
    # In a WHERE, a search could be pushed below a join, and tried on other runs' texts too.
    query = f"""
        WITH own AS NOT MATERIALIZED (FROM items WHERE run = $run),
        shared AS (SELECT name, unnest(json_extract(shared_facts::JSON, '$.*')::INTEGER[]) AS number FROM own)
        SELECT name FROM own WHERE {holds("concat_ws(' ', cluster, name, image)", "$text")}
        UNION
        SELECT unnest(list(name) FILTER ({in_facts})) FROM {facts}
        UNION
        SELECT name FROM shared WHERE number IN (
            SELECT unnest(list(number) FILTER ({_holds_words("part", "$text", _SPACES)}))
            FROM {in_overlapping_parts(texts, "number", "text", overlap)}
        )
    """
    return first_column(cursor, query, parameters | {"in_json": in_json, "skipped": _KEYS_AND_DIGESTS})


def _holds_words(text: str, wanted: str, spaces: str) -> str:
    return holds(*(f"regexp_replace({own}, '{spaces}', ' ', 'g')" for own in (text, wanted)))
