# SAMseq's scores of simulated counts, by samr 3.0, averaged over 200 resamples.
library(samr)
set.seed(1)
n <- 16
samples <- data.frame(
  group = rep(1:2, 8), pair = rep(1:8, each = 2), class = rep(1:3, c(4, 6, 6)),
  dose = round(rexp(n) + rep(0:1, 8), 2), event = rbinom(n, 1, 0.75)
)
means <- outer(exp(runif(300, 0, 7)), runif(n, 0.6, 1.6))
means[1:30, ] <- means[1:30, ] * outer(rep(c(3, 1 / 3), 15), samples$group - 1, "^")
x <- matrix(rnbinom(length(means), mu = means, size = 8), 300)
score <- function(y, type, event = NULL) {
  data <- list(x = x, y = y, censoring.status = event)
  samr(data, type, assay.type = "seq", nperms = 2, nresamp = 200, random.seed = 1)$tt
}
scores <- with(samples, data.frame(
  two_class = score(group, "Two class unpaired"),
  paired = score(pair * (2 * group - 3), "Two class paired"),
  multiclass = score(class, "Multiclass"),
  quantitative = score(dose, "Quantitative"),
  survival = score(dose, "Survival", event)
))
colnames(x) <- rownames(samples) <- paste0("s", 1:n)
write.csv(x, gzfile("counts.csv.gz"))
write.csv(samples, gzfile("samples.csv.gz"))
write.csv(signif(scores, 5), gzfile("scores.csv.gz"))
