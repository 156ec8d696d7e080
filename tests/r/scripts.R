# Stores R's value of each line of scripts.txt. Its first line sets the scene for each of the others.
# From the project's root: Rscript tests/r/scripts.R
suppressMessages({ library(dplyr); library(tidyr); library(broom) })
invisible(Sys.setlocale("LC_COLLATE", "C.UTF-8"))
icuSetCollate(locale = "en")
numbers <- function(test) unname(c(test$statistic, test$parameter, test$p.value, test$conf.int, test$estimate))
rownames(mtcars) <- NULL
lines <- readLines("tests/r/scripts.txt")
stored <- lapply(lines[-1], function(line) {
  value <- suppressMessages(suppressWarnings(eval(parse(text = c(lines[1], line)), new.env())))
  labels <- if (length(dim(value)) == 2) colnames(value) else names(value)
  values <- if (is.data.frame(value)) unlist(value, use.names = FALSE) else as.vector(value)
  if (is.numeric(values)) values <- pmin(pmax(values, -1e300), 1e300) # JSON has no infinity
  list(values = I(if (is.logical(values)) values + 0 else values), names = I(as.character(labels)))
})
writeLines(jsonlite::toJSON(setNames(stored, lines[-1]), digits = 12, na = "null"), "tests/r/scripts.json")
