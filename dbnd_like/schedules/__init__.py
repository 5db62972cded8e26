"""Running a flow or a pipeline once for each interval of time."""
