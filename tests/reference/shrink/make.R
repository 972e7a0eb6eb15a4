# Adaptive shrinkage of simulated effects, by ashr 2.2 with its mixture of normals.
library(ashr)
set.seed(1)
n <- 400
effects <- list(
  sparse = rnorm(n, sd = 2) * (runif(n) < 0.2),
  dense = rt(n, 3),
  none = numeric(n)
)
cases <- lapply(names(effects), function(case) {
  se <- signif(exp(rnorm(n, -1, 0.6)), 5)
  effect <- signif(effects[[case]] + se * rnorm(n), 5)
  fit <- ash(effect, se, mixcompdist = "normal")
  below <- function(x) cdf_post(fit$fitted_g, x, fit$data)
  posterior <- cbind(
    mean = get_pm(fit), sd = get_psd(fit), lfsr = get_lfsr(fit), s_value = get_svalue(fit),
    below_minus_half = below(-0.5), below_half = below(0.5)
  )
  data.frame(case, effect, se, round(posterior, 6))
})
write.csv(do.call(rbind, cases), gzfile("ashr.csv.gz"), row.names = FALSE)
