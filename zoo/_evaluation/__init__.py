"""`zoo evaluate`: models on labelled images, and tracking results against each other."""
