"""Publishing builds, and fetching them."""
