"""The steps of `zoo.evaluate`."""
