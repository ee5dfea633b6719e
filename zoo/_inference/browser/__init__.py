"""A browser as a device: driving it without a screen, and the JavaScript and runtimes that run a model in it."""
