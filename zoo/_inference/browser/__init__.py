"""A browser as a device: the page, the runtimes that it loads, and driving it without a screen."""
