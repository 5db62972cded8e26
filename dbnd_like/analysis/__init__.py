"""What project code reaches, changes and sets up, as far as reading it tells."""
