"""What the admin, the commands and monitoring share."""
