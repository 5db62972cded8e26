"""Inert nodes, and the decorators that wire them into a graph."""
