"""The experiment on real feature files."""
