"""Models of what each class looks like. Every kind implements `base.ClassModel`."""
