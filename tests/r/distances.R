# Writes distances.json: vegan's answers on a simulated species table, so that the tests need no R.
#
#     Rscript tests/r/distances.R
#
# With the argument `dune` it prints the same for vegan's dune meadow data, which is not stored.
# Needs the packages jsonlite and vegan.
suppressPackageStartupMessages(library(vegan))
set.seed(5)
is_dune <- "dune" %in% commandArgs(TRUE)
if (is_dune) {
  data(dune, dune.env)
  species <- dune
  d <- with(dune.env, data.frame(
    a = as.character(Management), b = ifelse(Moisture > 2, "wet", "dry"), x = A1
  ))
} else {
  d <- data.frame(
    a = sample(rep(c("p", "q", "r"), c(8, 10, 12))), b = sample(c("u", "v"), 30, TRUE),
    x = round(runif(30, 1, 5), 1)
  )
  rates <- exp(outer(d$a == "q", rnorm(8, sd = 0.4)) + outer(d$x, rnorm(8, sd = 0.12)) + 0.5)
  species <- as.data.frame(matrix(rpois(240, rates), 30))
}

metrics <- c("euclidean", "manhattan", "bray", "jaccard", "canberra", "gower", "hellinger", "chord")
f_of <- function(terms, by, distances = vegdist(species), permutations = 9) {
  found <- adonis2(as.formula(paste("distances ~", terms)), d, by = by, permutations = permutations)
  kept <- !is.na(found$F)
  list(F = I(found$F[kept]), p = I(found$`Pr(>F)`[kept]), R2 = I(found$R2[kept]))
}
correlated <- function(method) {
  mantel(vegdist(species), dist(d$x), method, permutations = 19999)[c("statistic", "signif")]
}
answers <- list(
  species = as.list(species), data = as.list(d),
  metrics = sapply(metrics, function(m) f_of("a", "terms", vegdist(species, m))$F[1], simplify = FALSE),
  aitchison = f_of("a", "terms", vegdist(species + 1, "aitchison"))$F[1],
  binary = f_of("a", "terms", vegdist(species, "jaccard", binary = TRUE))$F[1],
  one_factor = f_of("a", "terms", permutations = 19999),
  sequential = f_of("a + b + x + a:x", "terms"),
  marginal = f_of("a + b + x", "margin"),
  whole = f_of("a + x", NULL),
  pearson = correlated("pearson"), spearman = correlated("spearman")
)
text <- jsonlite::toJSON(answers, digits = NA, auto_unbox = TRUE)
if (is_dune) cat(text) else writeLines(text, "tests/r/distances.json")
