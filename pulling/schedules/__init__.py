"""What happens when a scheduled pull falls due."""
