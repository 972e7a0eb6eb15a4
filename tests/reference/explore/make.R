# Run in this folder: Rscript make.R
save <- function(x, name) write.csv(x, gzfile(paste0(name, ".csv.gz")))
y <- as.matrix(read.csv("../limma/data/golub.csv.gz", row.names = 1))

for (scaled in c(FALSE, TRUE)) {
  fit <- prcomp(t(y), scale. = scaled, rank. = 6)
  suffix <- if (scaled) "_scaled" else ""
  save(fit$x, paste0("scores", suffix))
  save(fit$rotation[1:50, ], paste0("loadings", suffix))
  save(data.frame(variance = fit$sdev^2), paste0("variance", suffix))
}

set.seed(1)
p <- signif(c(runif(700), rbeta(300, 0.2, 4)), 6)
save(data.frame(p = p, q = qvalue::qvalue(p)$qvalues), "qvalue")

set.seed(2)
sheet <- data.frame(batch = rep(c("a", "b", "c"), c(4, 6, 8)), group = rep(c("x", "y", "y"), 6))
at <- as.integer(factor(sheet$batch))
shifted <- matrix(rnorm(80 * 18), 80) * c(0.5, 1, 2)[rep(at, each = 80)] + 8 +
  matrix(rnorm(80 * 3, rep(0:2, each = 80)), 80)[, at] + outer(rnorm(80), sheet$group == "y")
shifted <- round(shifted, 2)
save(shifted, "batches")
save(sheet, "batches_samples")
save(signif(sva::ComBat(shifted, sheet$batch, model.matrix(~group, sheet)), 7), "combat")
