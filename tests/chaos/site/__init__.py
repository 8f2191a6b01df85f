"""The site of the fault run. It keeps its own books, and tells the provider of all that no rollback undoes."""
