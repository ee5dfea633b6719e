"""Checking artifacts: parity, accuracy, speed, and their reports. Internal: use `zoo.verify` and its siblings."""
