# Run in this folder: Rscript make.R
library(edgeR)
save <- function(x, name) write.csv(x, gzfile(paste0(name, ".csv.gz")))
set.seed(1)

protein <- paste0("P", sample(40, 150, replace = TRUE))
level <- rnorm(150, 22, 2)
y <- round(level + outer(level - 22, seq(-0.1, 0.1, length = 6)) + rnorm(900, sd = 0.4), 2)
y[y + rnorm(900) < 20] <- NA
colnames(y) <- paste0("s", 1:6)
save(data.frame(y, protein), "peptides")
save(normalizeCyclicLoess(y, method = "fast", span = 0.7), "loess")
polish <- function(rows) {
  fit <- suppressWarnings(medpolish(y[rows, , drop = FALSE], na.rm = TRUE, trace.iter = FALSE))
  fit$overall + fit$col
}
save(t(sapply(split(seq_along(protein), protein), polish)), "polished")

lengths <- round(matrix(rlnorm(120, 7, 0.5) * rlnorm(720, 0, 0.2), 120))
counts <- matrix(rnbinom(720, mu = lengths * rlnorm(120, -1, 1), size = 10), 120)
relative <- lengths / exp(rowMeans(log(lengths)))
corrected <- counts / relative
offsets <- log(t(t(relative) * calcNormFactors(corrected) * colSums(corrected)))
save(counts, "counts")
save(lengths, "lengths")
save(offsets, "offsets")
save(cpm(counts, offset = offsets, log = TRUE), "log_cpm")
