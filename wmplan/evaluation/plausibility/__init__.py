"""Violation of expectation. `staged`, `thrown` and `edited` make pairs of clips, and `scores` judges them."""
