"""Success, collisions and return in real episodes."""
