"""The project root, which code belongs to it, and layered settings."""
