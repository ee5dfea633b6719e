"""Finding images, reading them, and fitting them to a model."""
