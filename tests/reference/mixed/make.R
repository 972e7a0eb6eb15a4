# lmerTest's fits of simulated genes. Run in this folder: Rscript make.R
suppressMessages(library(lmerTest))
set.seed(1)
sheet <- expand.grid(time = 0:3, subject = 1:12)
sheet <- sheet[-c(4, 7, 8, 30), ]
n <- nrow(sheet)
sheet$group <- c("a", "b")[sheet$subject %% 2 + 1]
sheet$site <- paste0("site", (sheet$subject - 1) %/% 3)
sheet$batch <- paste0("batch", sample(rep(1:5, length.out = n)))
sheet$time <- sheet$time + round(runif(n, -0.2, 0.2), 2)
sheet$subject <- paste0("s", sheet$subject)
rownames(sheet) <- paste0("x", 1:n)
effect <- function(labels) rnorm(length(unique(labels)))[factor(labels)] * runif(1, 0.3, 1.5)
values <- t(replicate(10, round(
  effect(sheet$subject) + effect(sheet$site) + effect(sheet$batch) +
    effect(sheet$subject) * sheet$time / 2 + rnorm(n) + (sheet$group == "b"), 3
)))
values[10, ] <- round(rnorm(n), 3)
values[cbind(rep(7:9, 4), sample(n, 12))] <- NA
weights <- matrix(round(runif(10 * n, 0.5, 8), 2), 10)
dimnames(values) <- dimnames(weights) <- list(paste0("g", 1:10), rownames(sheet))

random <- c(
  "(1 | subject)", "(1 | subject) + (1 | batch)", "(1 | site/subject)",
  "(1 | site/subject) + (1 | batch)", "(1 + time | subject)", "(1 + time || subject)"
)
control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
rows <- list()
for (terms in random) for (weighted in c(FALSE, TRUE)) for (gene in rownames(values)) {
  frame <- cbind(sheet, y = values[gene, ], w = if (weighted) weights[gene, ] else 1)
  formula <- as.formula(paste("y ~ group + time +", terms))
  fit <- suppressWarnings(suppressMessages(lmer(formula, frame, weights = w, control = control)))
  table <- coef(summary(fit))
  joint <- contest(fit, diag(3)[2:3, ])
  rows[[length(rows) + 1]] <- data.frame(
    gene, terms, weighted, singular = isSingular(fit, 1e-2),
    effect = table[2, 1], t = table[2, 4], df = table[2, 3],
    time_effect = table[3, 1], time_t = table[3, 4], time_df = table[3, 3],
    f = joint[["F value"]], f_df = joint[["DenDF"]], sigma = sigma(fit),
    first_variance = as.data.frame(VarCorr(fit))$vcov[1]
  )
}
fits <- do.call(rbind, rows)
fits[-(1:4)] <- signif(fits[-(1:4)], 8)
write.csv(fits, gzfile("fits.csv.gz"), row.names = FALSE)
write.csv(sheet, gzfile("samples.csv.gz"))
write.csv(values, gzfile("values.csv.gz"))
write.csv(weights, gzfile("weights.csv.gz"))
