"""An app whose syncs follow servers that others wrote."""
