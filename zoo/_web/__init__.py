"""`zoo web`: the static site, and the results that its page saves."""
