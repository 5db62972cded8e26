"""From a function's signature to its parameters, and from text to their types."""
