"""From a model's outputs to results: decoded by its task, as plain data, and drawn."""
