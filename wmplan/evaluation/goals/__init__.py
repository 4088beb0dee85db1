"""Success on near and on far goals, beside its controls."""
