"""Goal reaching in any seeded env. docs/goals.md states the protocol."""
