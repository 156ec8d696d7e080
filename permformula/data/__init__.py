"""Tables and files to typed columns, column expressions and design matrices."""
