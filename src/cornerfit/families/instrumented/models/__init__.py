"""The Tobit with endogenous regressors: y = clip(x'β + u), where some of x is y₂ = Π'z + v, and u is correlated with v.

Blocks carry three designs: `location` (x), `first` (z: the exogenous regressors, then the excluded instruments) and
`endogenous` (y₂).
"""
