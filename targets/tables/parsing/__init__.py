"""From text to numbers, truth values and dates, whatever format the text came from."""
