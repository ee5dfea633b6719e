"""TensorFlow Lite (LiteRT) files."""
