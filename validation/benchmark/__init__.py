"""Timing artifacts in fresh processes, and saying how sure the figures are."""
