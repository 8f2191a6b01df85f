"""A site that runs on both versions, from a copy outside the repository.

Its modules use documented names only, and should never have to change with Paceline. The exception is `released.py`,
which runs on the released code alone: the private names there are the release's, and must not follow a rename.
"""
