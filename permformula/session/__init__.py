"""Scripts: R's statements and the courses' vocabulary, on top of the planner."""
