"""Classes that are told apart on kernel features, where no ellipsoid describes them."""
