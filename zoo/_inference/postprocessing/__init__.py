"""What the tasks are built from: the types of their findings, suppression of boxes, and masks."""
