"""The site that `zoo web` writes, and what comes back from its page."""
