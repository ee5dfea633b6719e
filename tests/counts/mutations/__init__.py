"""Seeded faults in every format and precision, and faithful pairs, through `zoo verify` and `zoo convert`."""
