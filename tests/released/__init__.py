"""Files that releases wrote. They are never edited or written again."""
