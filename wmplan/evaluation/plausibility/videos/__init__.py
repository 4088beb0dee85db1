"""Violation pairs as video files, so that any video model can be scored on them."""
