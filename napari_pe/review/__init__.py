"""The open study, as a model that views observe."""
