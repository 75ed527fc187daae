"""Training an ensemble from a pack of arrays. Nothing here needs the image readers."""
