"""A weighted average of models of any kind."""
