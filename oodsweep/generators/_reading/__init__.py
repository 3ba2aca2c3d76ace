"""What the arrays and columns of a file mean: which are features, which labels, and when to ask."""
