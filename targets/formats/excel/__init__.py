"""Spreadsheets. A cell keeps its own type: text that looks like a number or a formula stays text."""
