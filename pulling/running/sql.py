"""The pull lane's hand-written SQL, for PostgreSQL."""

# That the provider whose queue is being claimed is neither disabled nor paused.
IS_OPEN = """
    EXISTS (
        SELECT FROM pulling_providerstate
        WHERE name = %(queue)s::text AND enabled AND coalesce(paused_until <= statement_timestamp(), true)
    )
"""
