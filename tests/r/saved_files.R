# Writes the files in tests/data/saved. From the project's root: Rscript tests/r/saved_files.R
setwd("tests/data/saved")
d <- data.frame(
  y = c(150, 250, NA, 300, 500),
  k = c(1L, NA, 3L, 4L, 5L),
  arm = factor(c("placebo", "placebo", NA, "drug", "drug"), c("placebo", "drug")),
  name = c("Zoë", "Al Bo", NA, "say \"hi\"", "Cy"),
  won = c(TRUE, FALSE, NA, TRUE, TRUE),
  day = as.Date(c("2024-01-01", "2024-01-05", NA, "2024-01-20", "2024-02-01")),
  row.names = c("a", "b", "c", "d", "e")
)
write.table(d, "spaces.txt", fileEncoding = "UTF-8")
write.table(d, "commas.csv", sep = ",", qmethod = "double", fileEncoding = "UTF-8")
write.csv2(d, "semicolons.csv", fileEncoding = "UTF-8")
d$at <- as.POSIXct("2024-01-01 23:30", tz = "America/New_York") + 3600 * c(0, 1, NA, 2, 3)
d$wait <- as.difftime(c(12, 36, NA, 48, 240), units = "hours")
d$id <- bit64::as.integer64("1700000000000000000") + c(0L, 1L, NA, 2L, 3L)
d$z <- scale(d$y)
d$agree <- haven::labelled_spss(c(0, 10, 99, 5, 10), c(no = 0, maybe = 5, yes = 10, refused = 99), 99)
saveRDS(tibble::as_tibble(d), "tibble.rds")
other <- data.frame(u = 1:3, k = 1:3)
note <- "no table"
save(note, other, d, file = "several.RData")
saveRDS(1:3, "vector.rds")
d$ends <- haven::labelled(c(1, 2, 3, 4, 5), c(never = 1, always = 5))
haven::write_sav(d[c("y", "k", "arm", "name", "day", "agree", "ends")], "survey.sav")
d$agree <- haven::labelled(
  c(0, 10, haven::tagged_na("r"), 5, 10), c(no = 0, maybe = 5, yes = 10, refused = haven::tagged_na("r"))
)
haven::write_dta(d[c("y", "k", "arm", "name", "day", "agree", "ends")], "survey.dta")
