"""A review as files for others. Each marks the candidates that have no verdict as unreviewed."""
