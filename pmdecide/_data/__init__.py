"""Tables in: features, labels and their checks, once, for every entry point."""
