# Stores R's answers for tests/statistics/test_blocks.py: Rscript tests/r/blocks.R
set.seed(4)
block <- rep(c("p", "q", "r", "s"), c(14, 20, 17, 3))
shift <- c(p = 0, q = 3, r = -2, s = 1)[block]
d <- data.frame(
  block = block,
  g = ifelse(runif(54) < plogis(shift / 2), "b", "a"),
  h = sample(c("u", "v", "w"), 54, TRUE),
  kind = sample(c("i", "j", "k"), 54, TRUE),
  x = round(rnorm(54) + shift, 2),
  row.names = NULL
)
d$y <- round(2 * shift - (d$g == "b") + rnorm(54) * (1 + (d$g == "b")), 1)
d$won <- runif(54) < plogis(shift / 2)
two <- lm(y ~ block + g, d)
three <- lm(y ~ block + h, d)
inside <- function(v) resid(lm(v ~ block, d))
answers <- list(
  "mean(y) ~ g" = coef(two)[["gb"]],
  "prop(won) ~ g" = coef(lm(won ~ block + g, d))[["gb"]],
  "t(y, var.equal=TRUE) ~ g" = coef(summary(two))["gb", 3],
  "t(y) ~ g" = coef(two)[["gb"]] / sqrt(sandwich::vcovHC(two, "HC2")["gb", "gb"]),
  "F(y) ~ h" = anova(three)["h", "F value"],
  "mean(y) ~ h" = mean(dist(c(0, coef(three)[c("hv", "hw")]))),
  "chisq(kind) ~ h" = unname(mantelhaen.test(table(d$h, d$kind, d$block))$statistic),
  "chisq(won) ~ g" = unname(mantelhaen.test(table(d$g, d$won, d$block), correct = FALSE)$statistic),
  "cor(y) ~ x" = cor(inside(d$y), inside(d$x)),
  "cor(y, method='spearman') ~ x" = cor(inside(rank(d$y)), inside(rank(d$x))),
  "slope(y) ~ x" = coef(lm(y ~ block + x, d))[["x"]],
  "t(g) ~ lm(y ~ g + x)" = coef(summary(lm(y ~ g + x + block, d)))["gb", 3],
  "F(h) ~ lm(y ~ x + h)" = anova(lm(y ~ block + x + h, d))["h", "F value"]
)
jsonlite::write_json(list(data = d, answers = answers), "tests/r/blocks.json",
  digits = NA, auto_unbox = TRUE, dataframe = "columns")
