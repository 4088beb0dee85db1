"""Learned world models."""
