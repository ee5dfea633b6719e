"""Detecting, reading and writing model formats. Internal: use `zoo.convert`."""
