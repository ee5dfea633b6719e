"""Reading images, videos and label lists."""
