"""Scoring a loaded model on labelled pictures, for `zoo evaluate`, `zoo tune` and the gate."""
