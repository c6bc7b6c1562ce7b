"""`detector schema`."""


def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from detector.settings.schema import schema_text

    print(schema_text(), end="")
