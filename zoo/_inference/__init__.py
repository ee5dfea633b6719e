"""Running a model: runtimes, tasks, labels, images and video."""
