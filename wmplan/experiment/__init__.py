"""Configs, assembly, and the jobs behind each command."""
