"""Where rows come from: simulated draws, feature files and encoders."""
