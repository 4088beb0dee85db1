"""Video metrics after WorldArena. Nearly all are substitutes for its own: docs/video.md lists them."""
