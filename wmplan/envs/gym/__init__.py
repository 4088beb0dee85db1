"""Gymnasium envs."""
