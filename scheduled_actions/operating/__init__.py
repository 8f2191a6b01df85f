"""What the admin, the commands and the REST API share."""
