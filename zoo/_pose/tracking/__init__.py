"""The steps of `zoo track`."""
