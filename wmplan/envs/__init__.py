"""Built-in MuJoCo tasks and the adapter for Gymnasium."""
