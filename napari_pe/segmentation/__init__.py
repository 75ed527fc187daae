"""The members: model folders, input encoding, inference and training."""
