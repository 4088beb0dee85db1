"""Reads CSV and Parquet logs: `layout` finds the table, `numbers` and `times` read its cells."""
