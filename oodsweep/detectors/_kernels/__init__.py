"""The tuned loops and the facts that measures share."""
