"""Writing outputs without ever replacing a file of the user."""
