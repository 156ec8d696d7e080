# Writes reference.json: R's answers, so that the tests need no R.
#
#     Rscript tests/r/reference.R [number of generated formulas, 60 by default]
#
# Needs the packages boot, car, coin, jsonlite and sandwich.
suppressPackageStartupMessages({library(boot); library(car); library(coin); library(sandwich)})
set.seed(11)
n <- 72
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 5), 2), days = sample(1:4, n, TRUE),
  a = sample(rep(c("p", "q", "r"), c(20, 24, 28))), b = sample(c("u", "v"), n, TRUE),
  flag = runif(n) > 0.45
)
d$y <- round(1 + d$x + (d$a == "q") + rnorm(n, sd = d$z / 2), 2)
d$won <- rbinom(n, 1, plogis(d$x))
d$visits <- rpois(n, d$days * exp(0.4 * d$x))
d$hits <- rbinom(n, d$days, plogis(d$x))
d$far <- 1e9 + round(1e4 * d$z)

variables <- c("x", "z", "a", "b", "flag", "poly(z, 2)", "I(x^2)", "log(z)", "factor(days)")
piece <- function(depth) {
  if (depth == 0 || runif(1) < 0.3) return(sample(variables, 1, prob = c(3, 2, 3, 3, 1, 1, 1, 1, 1)))
  operator <- sample(c("+", ":", "*", "/", "%in%", "^", "-"), 1, prob = c(5, 5, 3, 2, 1, 1, 1))
  if (operator == "^") return(sprintf("(%s + %s)^2", piece(depth - 1), piece(depth - 1)))
  if (operator == "-") return(sprintf("(%s - %s)", piece(depth - 1), piece(0)))
  sprintf("(%s %s %s)", piece(depth - 1), operator, piece(depth - 1))
}
count <- as.integer(c(commandArgs(TRUE), 60)[1])
designs <- list()
while (length(designs) < count) {
  right <- paste0(piece(2), " + ", piece(1), sample(c("", " - 1", " + 0"), 1, prob = c(4, 1, 1)))
  m <- model.matrix(as.formula(paste("~", right)), d)
  # Two fixed weightings of the rows pin each column down.
  if (ncol(m) %in% 1:30) designs[[length(designs) + 1]] <- list(
    terms = right, names = I(colnames(m)), sums = I(unname(colSums(m * sin(1:n)))),
    rank = qr(m)$rank
  )
}

fit <- function(text) eval(parse(text = sub("\\)$", ", data = d)", text)))
case <- function(formula, statistic, classical = NULL)
  list(formula = formula, statistic = I(unname(statistic)), classical = if (length(classical)) I(unname(classical)))
models <- list()
for (text in c(
  "lm(y ~ x * a + poly(z, 3))", "lm(y ~ a / x + flag)", "lm(y ~ 0 + a + x)", "lm(y ~ far + x)",
  "lm(y ~ x + a * b, weights = days)", "lm(y ~ x + offset(z) + cut(z, 3))", "lm(flag ~ scale(x) + b)",
  "lm(y ~ relevel(factor(a), ref = 'q') + I(x > 0))",
  "glm(won ~ x * b + z, family = binomial)", "glm(flag ~ a + x, family = binomial())",
  "glm(visits ~ x + a + offset(log(days)), family = poisson)",
  "glm(cbind(hits, days - hits) ~ x + b, family = binomial)"
)) {
  is_glm <- startsWith(text, "glm")
  m <- fit(text)
  if (is_glm) m <- update(m, start = coef(m), control = glm.control(1e-13))
  table <- coef(summary(m))
  slopes <- rownames(table) != "(Intercept)"
  two <- Anova(m)
  rows <- !rownames(two) %in% c("Residuals", "(Intercept)")
  column <- if (is_glm) "LR Chisq" else "F value"
  hc3 <- (coef(m) / sqrt(diag(vcovHC(m, "HC3"))))[slopes]
  models <- c(models, list(
    c(case(sprintf("coef(.) ~ %s | resample(20)", text), table[, 1]), list(terms = rownames(table))),
    case(sprintf("t(.) ~ %s | shuffle(20)", text), table[slopes, 3], table[slopes, 4]),
    case(sprintf("anova(.) ~ %s | shuffle(20)", text), two[rows, column], two[rows, ncol(two)])
  ))
  if (!grepl("far", text)) models <- c(models, list(case(sprintf("t(., robust=TRUE) ~ %s | shuffle(20)", text), hc3)))
}
old <- options(contrasts = c("contr.sum", "contr.poly"))
three <- Anova(lm(y ~ x + a * b, d), type = 3)
options(old)
smooth <- lm(y ~ poly(z, 2) + scale(x) + a, d)
rates <- glm(visits ~ x + offset(log(days)), poisson, d)
models <- c(models, list(
  case("anova(., type=3) ~ lm(y ~ x + a * b) | shuffle(20)", three[2:5, 3], three[2:5, 4]),
  case("F(a, robust=TRUE) ~ lm(y ~ x + a) | shuffle(20)", Anova(lm(y ~ x + a, d), white.adjust = "hc3")["a", "F"]),
  case("predict(z=2.5, x=c(0, 1), a='r') ~ lm(y ~ poly(z, 2) + scale(x) + a) | resample(20)",
       predict(smooth, data.frame(z = 2.5, x = 0:1, a = "r"))),
  case("predict(x=1, days=3) ~ glm(visits ~ x + offset(log(days)), family=poisson) | resample(20)",
       predict(rates, data.frame(x = 1, days = 3), type = "response"))
))

tests <- function(formula, test, sign = 1) case(formula, sign * test$statistic, test$p.value)
only_p <- function(formula, p) list(formula = formula, classical = I(p))
columns <- list(
  tests("t(y) ~ b", t.test(y ~ b, d), -1), tests("t(y) | test(null=1)", t.test(d$y, mu = 1)),
  tests("F(y, var.equal=FALSE) ~ a", oneway.test(y ~ a, d)),
  tests("chisq(days) ~ a", chisq.test(table(d$days, d$a))),
  tests("chisq(a) | simulate(99, p=c(0.2, 0.3, 0.5))", chisq.test(table(d$a), p = c(0.2, 0.3, 0.5))),
  only_p("prop(won) ~ b", prop.test(table(d$b, d$won), correct = FALSE)$p.value),
  only_p("mean(rank(y)) ~ b", wilcox.test(y ~ b, d, exact = FALSE, correct = FALSE)$p.value),
  only_p("mean(rank(y)) ~ a", kruskal.test(y ~ a, d)$p.value),
  only_p("cor(visits, method='kendall') ~ days", cor.test(d$visits, d$days, method = "kendall", exact = FALSE)$p.value),
  only_p("cor(y) ~ z", cor.test(d$y, d$z)$p.value)
)

f <- transform(d, b = factor(b), a = factor(a))
exact <- function(formula, test) list(formula = formula, pvalue = as.numeric(pvalue(test)))
shift <- confint(wilcox_test(y ~ b, f, distribution = "exact", conf.int = TRUE))
resampled <- boot(exp(d$x), function(v, i) c(mean(v[i]), var(v[i]) / n), 200000)
ci <- boot.ci(resampled, type = c("basic", "stud", "perc", "bca"), L = exp(d$x) - mean(exp(d$x)))
jsonlite::write_json(list(
  version = R.version.string, data = d, designs = designs, statistics = c(models, columns),
  exact = list(
    exact("mean(y) ~ b | shuffle(all)", oneway_test(y ~ b, f, distribution = "exact")),
    exact("mean(rank(visits)) ~ b | shuffle(all)", wilcox_test(visits ~ b, f, distribution = "exact")),
    exact("mean(visits) ~ b | shuffle(all, within=a)", oneway_test(visits ~ b | a, f, distribution = "exact")),
    exact("prop(won) ~ b | shuffle(all, within=a)", oneway_test(won ~ b | a, f, distribution = "exact"))
  ),
  shift = c(-shift$estimate, -rev(shift$conf.int)),
  intervals = list(basic = ci$basic[4:5], studentized = ci$student[4:5], percentile = ci$percent[4:5], bca = ci$bca[4:5])
), "tests/r/reference.json", auto_unbox = TRUE, digits = NA, dataframe = "columns", null = "null")
