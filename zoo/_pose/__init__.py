"""Pose pipelines: training them, and tracking animals with them."""
