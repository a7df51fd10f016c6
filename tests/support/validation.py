"""Sparing pandera the columns that it has already passed in this process.

It takes a few milliseconds for each column, however short, and most tests make the same ones.
"""

import pandera.polars as pa

_MOST_ROWS = 2000


def validate_each_column_once():
    """Leave a column out if the same table had the same values in it. Rules across columns stay."""
    validate, passed = pa.DataFrameSchema.validate, set()

    def key(schema, values):
        if schema.columns[values.name].unique:
            return id(schema), values.name, repr(values.to_list())
        return id(schema), values.name, frozenset(map(repr, values.to_list()))

    def validate_the_rest(schema, frame):
        dtypes = {name: column.dtype.type for name, column in schema.columns.items()}
        if frame.height > _MOST_ROWS or dict(frame.schema) != dtypes:
            return validate(schema, frame)
        keys = {values.name: key(schema, values) for values in frame}
        new = {name: it for name, it in schema.columns.items() if keys[name] not in passed}
        validate(pa.DataFrameSchema(new, schema.checks, unique=schema.unique), frame)
        passed.update(keys.values())
        return frame

    pa.DataFrameSchema.validate = validate_the_rest
