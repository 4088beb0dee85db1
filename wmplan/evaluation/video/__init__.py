"""Video metrics after WorldArena. Nearly all substitute other networks for its own; see docs/video.md."""
