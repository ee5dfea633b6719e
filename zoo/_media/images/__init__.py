"""Finding pictures, reading them, and fitting them to a model."""
