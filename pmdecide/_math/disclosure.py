"""How many rows a stored number must stand for."""

FEWEST_ROWS = 5
