"""One reader for each family of files, and the steps that they share."""
