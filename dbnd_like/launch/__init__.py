"""From a name that the user typed to runs of it: one, or one for each interval of a schedule."""
