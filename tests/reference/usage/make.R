# limma's diffSplice on simulated, weighted exons. Run in this folder.
library(limma)
set.seed(1)
gene <- rep(1:25, rep(1:5, 5))
n <- length(gene)
y <- round(matrix(rnorm(n * 6, 8, rep(0.3 / sqrt(rchisq(25, 5) / 5), table(gene))), n), 3)
y[c(3, 9), 4:6] <- y[c(3, 9), 4:6] + 2
w <- round(matrix(runif(n * 6, 0.5, 2), n), 2)
found <- diffSplice(lmFit(y, cbind(1, rep(0:1, each = 3)), weights = w), gene, 1:n, verbose = FALSE)
write.csv(data.frame(gene, y = y, w = w), "input.csv", row.names = FALSE)
write.csv(
  data.frame(row = found$genes$ExonID - 1, effect = found$coefficients[, 2], statistic = found$t[, 2], p_value = found$p.value[, 2]),
  "features.csv", row.names = FALSE
)
write.csv(
  data.frame(gene = found$gene.genes$GeneID, f = found$gene.F[, 2], f_p_value = found$gene.F.p.value[, 2], simes = found$gene.simes.p.value[, 2]),
  "genes.csv", row.names = FALSE
)
