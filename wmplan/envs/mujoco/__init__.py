"""MuJoCo tasks: physics, rendering and simulated scenes."""
