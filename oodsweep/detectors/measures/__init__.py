"""The built-in measures of outlierness."""
