"""An object-centric model of video: `segments` finds objects in a frame, and `filter` predicts them."""
