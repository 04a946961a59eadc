"""The default: choosing and weighing the members of an ensemble."""
