"""The figures in docs/performance.md. Run them on a quiet machine: python -m benchmarks [NAME...]"""
