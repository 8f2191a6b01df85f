"""What the admin, the command and monitoring share."""
