"""A pipeline's file, its networks, and the arithmetic from a frame to its poses."""
