"""The figures in docs/performance.md. Run them on a quiet machine: python -m benchmarks [NAME...]

With --quick, each runs once on tiny models, offline, and prints no figures.
"""
