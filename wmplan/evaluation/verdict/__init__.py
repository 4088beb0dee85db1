"""Whether a model is fit to act on, and what is to blame if it is not. docs/verdict.md states the rules."""
