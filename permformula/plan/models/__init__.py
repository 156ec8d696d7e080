"""Planning a statistic on `lm()` or `glm()`."""
