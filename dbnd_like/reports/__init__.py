"""All that is shown of runs: on a terminal, as JSON, in a notebook, and the parts that the web pages share.

A command's module has `data`, which makes what `--json` prints, and `text`, which makes the text from that.
"""
