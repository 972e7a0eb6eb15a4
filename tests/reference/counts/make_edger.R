# Writes edger_tests.csv.gz from the files of make.R. Run from this folder: Rscript make_edger.R
suppressMessages(library(edgeR))
table_of <- function(name) read.csv(paste0(name, ".csv.gz"), row.names = 1)
X <- model.matrix(~ treatment * time + patient, table_of("samples"))
d <- calcNormFactors(DGEList(as.matrix(table_of("counts"))[table_of("keep")$design == 1, ]))
fit <- glmFit(d, X, dispersion = table_of("edger")$dispersion)
pair <- calcNormFactors(DGEList(d$counts[, 1:2]))
tests <- cbind(
  treat = glmTreat(fit, coef = "treatmentb", lfc = 0.5, null = "worst.case")$table$PValue,
  one_against_one = glmLRT(glmFit(pair, cbind(1, 0:1), dispersion = 0.1))$table$PValue)
rownames(tests) <- rownames(d)
write.csv(signif(tests, 12), gzfile("edger_tests.csv.gz", compression = 9), quote = FALSE)
