"""Loading and fingerprinting users' own code."""
