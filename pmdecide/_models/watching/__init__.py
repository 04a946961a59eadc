"""What training rows looked like, to tell when a new row or a whole batch is unlike them."""
