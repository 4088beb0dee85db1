"""Reads logs from CSV, xlsx and Parquet files. `log.read_log` is the entry point."""
