"""All of the viewer's state, without Qt. Views ask it to change, and redraw when it has."""
