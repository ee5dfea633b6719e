"""The rules of a verdict, a file for each. A rule adds to the `Evidence`, and `judge` calls it."""
