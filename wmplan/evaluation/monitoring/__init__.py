"""Fault alarms on sensor logs. Every score of a row follows from that row and earlier ones alone."""
