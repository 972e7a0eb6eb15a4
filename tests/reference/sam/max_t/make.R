# Step-down maxT p-values over all relabellings, by multtest 2.54.
library(multtest)
set.seed(1)
x <- matrix(rnorm(60 * 12), 60) + rep(rnorm(12, sd = 0.5), each = 60)
x[1:15, ] <- x[1:15, ] + outer(seq(-4, 4, length.out = 15), rep(0:1, 6))
x[16:20, 1:3] <- x[16:20, 1:3] + 2:6
x <- round(x, 4)
adjusted <- function(x, labels, test) {
  found <- mt.maxT(x, labels, test = test, B = 0)
  found$adjp[order(found$index)]
}
p <- data.frame(
  two_class = adjusted(x, rep(0:1, 6), "t.equalvar"),
  wilcoxon = adjusted(x, rep(0:1, 6), "wilcoxon"),
  paired = adjusted(x, rep(0:1, 6), "pairt"),
  multiclass = adjusted(x[, 1:9], rep(0:2, each = 3), "f")
)
write.csv(x, gzfile("expression.csv.gz"))
write.csv(p, gzfile("adjusted.csv.gz"))
