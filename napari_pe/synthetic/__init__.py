"""Generated scans, and made-up clots for real ones."""
