# Stores coin's and survival's answers for test_against_coin.py: Rscript tests/r/scores.R
# aml (Miller, 1997) and veteran (Kalbfleisch and Prentice, 1980) come with survival.
suppressMessages({library(coin); library(survival)})
set.seed(1)
z <- function(test) as.vector(statistic(test))
p <- function(test) as.vector(pvalue(test))
textbook <- function(fit) pchisq(fit$chisq, length(fit$n) - 1, lower.tail = FALSE)
many <- approximate(nresample = 400000)

veteran <- transform(veteran[c("time", "status", "trt", "celltype")], trt = factor(trt))
by_cell <- split(veteran, veteran$celltype)
veteran$score <- unsplit(lapply(by_cell, function(d) logrank_trafo(Surv(d$time, d$status))),
                         veteran$celltype)
by_arm <- split(veteran, veteran$trt)
veteran$in_arm <- unsplit(lapply(by_arm, function(d) logrank_trafo(Surv(d$time, d$status))),
                          veteran$trt)
blocks <- data.frame(id = factor(rep(1:8, each = 3)), h = factor(rep(c("a", "b", "c"), 8)))
blocks$y <- round(rnorm(8, sd = 3)[blocks$id] + rnorm(24) + 0.8 * as.integer(blocks$h))
sites <- data.frame(site = factor(rep(1:3, c(6, 9, 12))),
                    g = factor(rep(rep(c("a", "b"), 3), c(4, 2, 3, 6, 5, 7))))
sites$y <- round(2 * as.integer(sites$site) + rnorm(27) + 0.7 * (sites$g == "b"), 1)
sites$score <- ave(sites$y, sites$site, FUN = function(y) rank(y) / (length(y) + 1))

two <- logrank_test(Surv(time, status) ~ x, aml, distribution = "exact")
four <- logrank_test(Surv(time, status) ~ celltype, veteran)
stratified <- independence_test(score ~ trt | celltype, veteran, distribution = many)
answers <- list(
  aml = list(statistic = z(two), pvalue = p(two),
             classical = textbook(survdiff(Surv(time, status) ~ x, aml))),
  cells = list(statistic = z(four),
               classical = textbook(survdiff(Surv(time, status) ~ celltype, veteran))),
  stratified = list(statistic = z(stratified), pvalue = p(stratified)),
  stratified_cells = list(statistic = z(independence_test(in_arm ~ celltype | trt, veteran,
                                                          teststat = "quadratic"))),
  friedman = list(pvalue = p(friedman_test(y ~ h | id, blocks, distribution = many))),
  van_elteren = list(pvalue = p(independence_test(score ~ g | site, sites, distribution = many)))
)
tables <- list(aml = aml, veteran = veteran[1:4], blocks = blocks, sites = sites[1:3])
writeLines(jsonlite::toJSON(c(list(tables = tables), answers), dataframe = "columns", digits = 12,
                            auto_unbox = TRUE), "tests/r/scores.json")
