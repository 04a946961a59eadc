"""From the user's tables to arrays: features, labels and their checks, once, for every entry point.

`reading.read_training` is the place to start. It turns a table into a `dataset.Dataset`, whose
`schema.Schema` then reads any new rows as a `features.FeatureTable`.

Shapes in this package use n for rows, d for numeric features, K for classes and L for a column's levels.
An argument named `what` holds the words by which a message names the thing, such as "Column 'age'".
"""
