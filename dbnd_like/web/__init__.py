"""`dbnd ui`: read-only pages about runs, metrics and scenarios."""
