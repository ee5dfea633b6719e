"""Accuracy against labels: the figures, their intervals, and the report."""
