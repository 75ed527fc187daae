"""Review pulmonary embolism on CT angiography with an ensemble's vote. For research use."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a worker imports only what its job needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
