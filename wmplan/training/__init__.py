"""Collection and updates."""
