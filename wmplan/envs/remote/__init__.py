"""Gymnasium envs that run in another interpreter, and the benchmark suites that need one."""
