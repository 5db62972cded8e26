"""Pickling project code by value, so that a worker runs the very code that the client has."""
