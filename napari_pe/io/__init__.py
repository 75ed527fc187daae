"""Reading and writing scans and masks, and finding studies in folders and tables."""
