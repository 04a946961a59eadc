"""The objects that users hold. Their methods hand over to the layers below."""
