"""Running artifacts and checking them against their source. Internal: use `zoo.build` and `zoo.load`."""
