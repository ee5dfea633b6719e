"""Build folders, the cache, downloads and saved results, and the rule of what may be replaced."""
