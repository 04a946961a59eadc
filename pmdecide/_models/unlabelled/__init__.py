"""Gaussian models that learn from unlabelled rows too."""
