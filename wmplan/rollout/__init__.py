"""Drivers that play episodes."""
