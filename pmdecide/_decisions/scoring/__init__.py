"""What policies cost and how often they err: on known outcomes, by the model, or by both."""
