"""The default budget of a search. It is apart so that the command's help needs no NumPy."""

EVALUATIONS = 60
SECONDS = 60.0
