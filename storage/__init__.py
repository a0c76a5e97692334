"""DuckDB: the schema, the response cache, runs, and the SQL behind the reports."""
