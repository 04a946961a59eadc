"""Dask DataFrames in and out. Dask itself is imported only when one is passed."""
