"""The parts from which the package's PyMC models are built. Importing any of them imports PyMC.

The modules share these terms, for K classes and d features:

- The *spread* is either covariances `(G, d, d)`, or the standard deviations `(G, d)` of independent
  features. G is K, or one if the classes share it.
- The *approximation* is a conjugate distribution near the posterior. It chooses the coordinates in which
  NUTS moves and the point where it starts, and has no effect on the posterior itself.
- A *free-standing* distribution, such as `pm.Normal.dist(0, 1)`, is not yet a variable of the model.
- A *written* prior is one that the user gave in PyMC's distributions, in place of the conjugate one.
"""
