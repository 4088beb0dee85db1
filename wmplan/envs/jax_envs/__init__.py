"""Envs that are written in JAX, such as MuJoCo Playground's."""
