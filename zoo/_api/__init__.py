"""One file for each public function: read the options, and call a feature."""
