"""Several Gaussians for each class."""
