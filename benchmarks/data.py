"""Seeded tables for timing: correlated regressors in mixed units."""

import numpy as np
import pandas as pd


def regressors(rows, columns, rng):
    """The table, and the same columns standardised."""
    standard = 0.8 * rng.standard_normal((columns, rows)) + 0.6 * rng.standard_normal(rows)
    units, centres = 10.0 ** rng.integers(-2, 4, columns), rng.uniform(-2, 5, columns)
    return pd.DataFrame({f"x{j}": (standard[j] + centres[j]) * units[j] for j in range(columns)}), standard


def index(standard, rng):
    """A linear index with standard deviation 1."""
    values = rng.standard_normal(len(standard)) @ standard
    return values / values.std()


def terms(columns):
    return " + ".join(f"x{j}" for j in range(columns))


def censor(latent, share=0.45):
    return np.maximum(latent - np.quantile(latent, share), 0.0)


def tobit_table(rows, columns, seed=0, share=0.45, errors="normal"):
    rng = np.random.default_rng(seed)
    table, standard = regressors(rows, columns, rng)
    noise = {
        "normal": lambda: rng.standard_normal(rows),
        "logistic": lambda: 0.6 * rng.logistic(size=rows),
        "t": lambda: rng.standard_t(5, rows),
        "heteroskedastic": lambda: rng.standard_normal(rows) * np.exp(0.2 * standard[0] - 0.1 * standard[1]),
    }[errors]()
    return pd.concat([pd.DataFrame({"y": censor(index(standard, rng) + noise, share)}), table], axis=1)
