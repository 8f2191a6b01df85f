"""What the released commit stored, and what its manual shows, must work with the present code."""
