"""From a source to a judged build folder."""
