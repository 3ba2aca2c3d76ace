"""An adapter for each library of models. Each imports its library when it is first used."""
