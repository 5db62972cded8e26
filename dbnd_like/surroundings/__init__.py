"""State that a task finds around it: the working folder, the environment, settings and random generators."""
