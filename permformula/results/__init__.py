"""Results, and their text, HTML and plots."""
