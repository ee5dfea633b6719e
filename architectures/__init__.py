"""Reference definitions in tf-slim, and the loading of weights into them. Internal: use `zoo.build`."""
