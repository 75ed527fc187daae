"""Reviews and results on disk, and their migrations."""
