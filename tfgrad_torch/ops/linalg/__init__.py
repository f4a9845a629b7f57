"""Products, diagonals and decompositions."""
