"""Violation of expectation: `simulated`, `ball` and `edited` make pairs of clips for `scores`."""
