"""The same densities under any prior, with a posterior that NUTS samples."""
