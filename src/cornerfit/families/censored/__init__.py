"""One latent index seen through limits: the Tobit, interval and truncated regression."""
