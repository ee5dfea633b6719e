"""The steps of `zoo train`."""
