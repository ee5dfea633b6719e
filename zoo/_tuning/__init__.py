"""The steps of `zoo tune`."""
