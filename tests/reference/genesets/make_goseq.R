# Over-representation with a bias towards long genes, by goseq 1.50.
library(goseq)
set.seed(1)
lengths <- round(rlnorm(2000, 7.5, 0.8))
hit <- setNames(rbinom(2000, 1, plogis(0.9 * log(lengths) - 8.5)), 1:2000)
sets <- lapply(1:24, function(i) {
  chances <- lengths^runif(1, -1.5, 1.5) * (1 + i %% 3 * hit)
  sample(names(hit), c(15, 60)[1 + i %% 2], prob = chances)
})
names(sets) <- paste0("set", 1:24)
long <- data.frame(gene = unlist(sets), set = rep(names(sets), sapply(sets, length)))
curve <- nullp(hit, bias.data = lengths, plot.fit = FALSE)
found <- goseq(curve, gene2cat = long, use_genes_without_cat = TRUE)
p <- data.frame(
  p_value = found$over_represented_pvalue[match(names(sets), found$category)],
  genes = sapply(sets, paste, collapse = " ")
)
write.csv(data.frame(length = lengths, hit = hit), gzfile("goseq_genes.csv.gz"))
write.csv(p, gzfile("goseq_p_values.csv.gz"))
