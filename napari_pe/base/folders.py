"""The user's own folders."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Return the folder for what can be fetched or worked out again."""
    root = os.environ.get("NAPARI_PE_CACHE")
    default = platformdirs.user_cache_path("napari-pe", appauthor=False)
    return Path(root).expanduser().absolute() if root else default
