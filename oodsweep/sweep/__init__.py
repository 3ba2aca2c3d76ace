"""Studies, the engine that runs them, and the experiments."""
