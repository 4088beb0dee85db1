"""The parts of accelerator_check.py."""
