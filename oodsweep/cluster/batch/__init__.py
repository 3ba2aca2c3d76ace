"""Workers as jobs of a batch scheduler."""
