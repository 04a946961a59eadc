"""Dask DataFrames in and out. Imported only when one is passed."""
