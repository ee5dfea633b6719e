"""Checking a build again, or any files against a reference: what `verify`, `tune` and `release` share."""
