"""Tests in the style of Physion, PHYRE and CLEVRER, on a task's own scene."""
