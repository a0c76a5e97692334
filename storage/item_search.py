"""Finding a run's items by a name or by their own text, such as one CV among thousands."""

from storage.long_values import in_overlapping_parts
from storage.rows import Cursor, first_column, holds, storable, to_json

# Facts are searched as JSON, without its keys, and without the digests that stand for the texts that items share.
_KEYS_AND_DIGESTS = r'"\w+": ?("[0-9a-f]{32}")?'


def items_with(cursor: Cursor, run: int, text: str) -> list[str]:
    """Gives their names. A set's or an item's whole name finds it alone, so that "cv1" does not find "cv12" too."""
    parameters = {"run": run, "text": storable(text)}
    named = "SELECT name FROM items WHERE run = $run AND lower($text) IN (lower(cluster), lower(name))"
    if found := first_column(cursor, named, parameters):
        return found
    in_json = to_json(text)[1:-1]
    facts = in_overlapping_parts("(SELECT name, facts::VARCHAR AS facts FROM own)", "name", "facts", len(in_json))
    texts = "(FROM prompts WHERE run = $run AND number IN (SELECT number FROM shared))"
    # In a WHERE, a search could be pushed below a join, and tried on other runs' texts too.
    query = f"""
        WITH own AS NOT MATERIALIZED (FROM items WHERE run = $run),
        shared AS (SELECT name, unnest(json_extract(shared_facts::JSON, '$.*')::INTEGER[]) AS number FROM own)
        SELECT name FROM own WHERE {holds("concat_ws(' ', cluster, name, image)", "$text")}
        UNION
        SELECT unnest(list(name) FILTER ({holds("regexp_replace(part, $skipped, '', 'g')", "$in_json")})) FROM {facts}
        UNION
        SELECT name FROM shared WHERE number IN (
            SELECT unnest(list(number) FILTER ({holds("part", "$text")}))
            FROM {in_overlapping_parts(texts, "number", "text", len(text))}
        )
    """
    return first_column(cursor, query, parameters | {"in_json": in_json, "skipped": _KEYS_AND_DIGESTS})
