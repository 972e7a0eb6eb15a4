# Simulated Salmon files, and tximport's gene counts and lengths. Run in this folder.
set.seed(1)
gene <- rep(sprintf("ENSG%05d.1", 8:1), c(3, 1, 2, 4, 2, 1, 3, 2))
transcript <- sprintf("ENST%05d.2", seq_along(gene))
size <- sample(500:5000, length(gene))
files <- setNames(file.path(c("a", "b", "c"), "quant.sf"), c("a", "b", "c"))
for (name in names(files)) {
  effective <- round(size - runif(length(size), 100, 300), 2)
  reads <- round(rexp(length(size), 1 / 200), 3)
  reads[gene == "ENSG00004.1" | (gene == "ENSG00005.1" & name == "b")] <- 0
  tpm <- round(1e6 * reads / effective / sum(reads / effective), 4)
  dir.create(name, showWarnings = FALSE)
  write.table(
    data.frame(Name = transcript, Length = size, EffectiveLength = effective, TPM = tpm, NumReads = reads),
    files[name], sep = "\t", quote = FALSE, row.names = FALSE
  )
}
write.csv(data.frame(transcript, gene), "tx2gene.csv", row.names = FALSE, quote = FALSE)
found <- tximport::tximport(files, "salmon", tx2gene = data.frame(transcript, gene), dropInfReps = TRUE)
write.csv(found$counts, "counts.csv")
write.csv(found$length, "lengths.csv")
