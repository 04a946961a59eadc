"""Everything that matplotlib draws, for `pmdecide.plots` and for the report."""
