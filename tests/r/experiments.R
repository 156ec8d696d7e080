# Stores R's answers for test_experiments.py: Rscript tests/r/experiments.R
#
# oats is from Yates (1935) and npk from Venables and Ripley (2002), both as in MASS; sleepstudy is
# from Belenky and others (2003), as in lme4. castle.csv is six columns, rounded, of the panel of
# Cheng and Hoekstra (2013), as in the causaldata package.
suppressMessages({library(sandwich); library(MASS)})
tables <- list(oats = oats, npk = npk, sleepstudy = lme4::sleepstudy,
               castle = read.csv("tests/r/castle.csv"))
set.seed(1)
mixed <- expand.grid(A = c("a", "b"), B = c("p", "q", "r"), trial = 1:2, id = paste0("s", 1:13))
mixed$G <- c("u", "v", "w")[c(1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3)][mixed$id]
mixed$y <- round(rnorm(13)[mixed$id] + rnorm(nrow(mixed)) + (mixed$A == "b") / 3, 2)
tables$mixed <- mixed

strata <- function(table, model) {
  rows <- do.call(rbind, lapply(summary(aov(as.formula(model), tables[[table]])), function(s) {
    data.frame(term = trimws(rownames(s[[1]])), F = s[[1]]$`F value`, p = s[[1]]$`Pr(>F)`)
  }))
  rows <- rows[rows$term != "Residuals", ]
  list(table = table, formula = paste0("anova(.) ~ aov(", model, ")"),
       terms = I(rows$term), statistic = I(rows$F), classical = I(rows$p))
}
cases <- list(
  strata("oats", "Y ~ V * N + Error(B / V)"),
  strata("npk", "yield ~ N * P * K + Error(block)"),
  strata("sleepstudy", "Reaction ~ Days + Error(Subject / Days)"),
  strata("sleepstudy", "Reaction ~ factor(Days) + Error(Subject)"),
  strata("mixed", "y ~ G * A * B + Error(id / (A * B))"),
  strata("mixed", "y ~ G * A + B + Error(id / A)")
)

castle <- tables$castle
castle$high <- castle$l_homicide > 1.5
tables$castle <- NULL
robust <- function(formula, fit, term, covariance, freedom) {
  t <- unname(coef(fit)[term] / sqrt(covariance[term, term]))
  list(table = "castle", formula = formula, statistic = I(t), classical = I(2 * pt(-abs(t), freedom)))
}
# CR3 by its definition: refit without each cluster.
jackknife <- function(fit, term) {
  moves <- sapply(unique(castle$sid), function(s) coef(update(fit, data = castle[castle$sid != s, ]))[term])
  matrix(sum((moves - coef(fit)[term])^2), dimnames = list(term, term))
}
both <- lm(l_homicide ~ post + unemployrt + factor(sid) + factor(year), castle)
weighted <- update(both, weights = popwt)
pooled <- lm(l_homicide ~ post + unemployrt, castle)
logistic <- glm(high ~ post + unemployrt, binomial, castle, control = list(epsilon = 1e-14))
# For a glm, CR3 is that of its last weighted least squares.
castle$working <- predict(logistic) + residuals(logistic, "working")
castle$variance <- weights(logistic, "working")
last_step <- lm(working ~ post + unemployrt, castle, weights = variance)
panel <- "~ lm(l_homicide ~ post + unemployrt | sid + year"
logit <- "~ glm(I(l_homicide > 1.5) ~ post + unemployrt, family=binomial) | resample(9, cluster=sid)"
flips <- "| flip(9, cluster=sid)"
cases <- c(cases, list(
  robust(paste("t(post)", panel, ") | shuffle(9)"), both, "post", vcov(both), both$df.residual),
  robust(paste("t(post, robust=TRUE)", panel, ") | flip(9)"), both, "post", vcovHC(both), both$df.residual),
  robust(paste('t(post, robust="CR1")', panel, ")", flips), both, "post", vcovCL(both, ~sid, "HC1"), 49),
  robust(paste('t(post, robust="CR1")', panel, ", weights=popwt)", flips), weighted, "post",
         vcovCL(weighted, ~sid, "HC1"), 49),
  robust(paste("t(post, robust=TRUE)", panel, ")", flips), both, "post", jackknife(both, "post"), 49),
  robust(paste("t(post, robust=TRUE)", panel, ", weights=popwt)", flips), weighted, "post",
         jackknife(weighted, "post"), 49),
  robust(paste("t(post, robust=TRUE) ~ lm(l_homicide ~ post + unemployrt)", flips), pooled, "post",
         vcovCL(pooled, ~sid, "HC3"), 49),
  robust(paste('t(post, robust="CR1")', logit), logistic, "post", vcovCL(logistic, ~sid, "HC0"), 49),
  robust(paste("t(post, robust=TRUE)", logit), logistic, "post", jackknife(last_step, "post"), 49)
))
writeLines(jsonlite::toJSON(list(tables = tables, cases = cases), dataframe = "columns", digits = 12,
                            auto_unbox = TRUE), "tests/r/experiments.json")
