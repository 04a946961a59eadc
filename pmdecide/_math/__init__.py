"""Array numerics. No labels, pandas or PyMC.

Rows lie along the last axis: features are `(d, n)` and scores by class `(K, n)`, so that every
operation runs along contiguous memory. Draws for a block of rows are `(K, n, S)`.
"""
