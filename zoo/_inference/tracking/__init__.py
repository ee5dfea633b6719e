"""The video pipeline: detectors, crops and pose."""
