"""From a table with a target to a tuned, stacked model."""
