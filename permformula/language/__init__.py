"""Text to syntax tree to Spec, for both forms of the language."""
