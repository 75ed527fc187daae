"""What is drawn on napari's canvas, and what the mouse does there."""
