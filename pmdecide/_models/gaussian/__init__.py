"""One normal or Student-t density for each class, with a conjugate posterior or known parameters."""
