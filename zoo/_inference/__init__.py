"""Running a model: a file for each runtime and each task, and the predictor that joins them."""
