"""Is this world model good enough to act on? Train it, plan in it, and measure."""

import lazy_loader

# The names in __init__.pyi are imported on first use: JAX takes seconds, and `--help` does not need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
