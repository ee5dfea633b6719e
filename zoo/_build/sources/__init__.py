"""Loading what is to be built: a model of the catalogue, a file, or a PyTorch module."""
