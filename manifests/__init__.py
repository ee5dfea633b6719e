"""Data: a TOML file for each model, label names, and the JSON Schemas of what zoo writes."""
