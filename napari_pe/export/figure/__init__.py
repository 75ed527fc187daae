"""A study's vote as a figure for a paper. `drawing.write_figure` makes one."""
