# Stores the survey package's answers for test_against_survey.py: Rscript tests/r/survey.R
suppressMessages(library(survey))
set.seed(1)
units <- rep(c(2, 3, 2, 4), 6)
stratum <- rep(seq_along(units), units)
sizes <- sample(3:7, length(stratum), replace = TRUE)
unit <- rep(seq_along(stratum), sizes)
D <- data.frame(stratum = stratum[unit], unit = unit)
D$y <- round(10 + D$stratum / 8 + rnorm(length(stratum))[unit] + rexp(nrow(D)), 2)
D$w <- round(rlnorm(length(stratum), 3, 0.3)[unit] * runif(nrow(D), 0.7, 1.3), 1)
D$won <- D$y > 14
D$g <- sample(c("a", "b"), nrow(D), replace = TRUE)

design <- svydesign(~unit, strata = ~stratum, weights = ~w, data = D)
answer <- function(formula, fit, at = 1, limits = confint(fit, df = degf(design))[at, ]) {
  list(formula = formula, statistic = unname(coef(fit)[at]), error = unname(SE(fit)[at]),
       limits = as.vector(limits))
}
share <- svyciprop(~won, design, method = "beta")
gap <- svyglm(y ~ g, design)
quantiles <- lapply(c(0.25, 0.5, 0.9), function(p) {
  fit <- svyquantile(~y, design, p, interval.type = "beta")$y
  list(formula = sprintf("quantile(y, %g, weights=w)", p), statistic = fit[1], limits = fit[2:3])
})
cases <- c(list(
  answer("mean(y, weights=w)", svymean(~y, design)),
  answer("sum(y, weights=w)", svytotal(~y, design)),
  answer("prop(won, weights=w)", share, limits = confint(share)),
  answer("mean(y, weights=w) ~ g", gap, 2, confint(gap)[2, ])
), quantiles)
writeLines(jsonlite::toJSON(list(data = D, cases = cases), dataframe = "columns", digits = 12,
                            auto_unbox = TRUE), "tests/r/survey.json")
