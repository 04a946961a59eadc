"""What further measurements are worth, and in what order to take them."""
