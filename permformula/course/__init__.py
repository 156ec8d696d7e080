"""The names and shapes of output that mosaic has."""
