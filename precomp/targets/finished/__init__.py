"""These targets store nothing. They take the results that a model has already decoded."""
