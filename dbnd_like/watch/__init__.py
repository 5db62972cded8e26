"""`dbnd run --watch`: run, wait for a change to anything that the run depended on, and run again.

Three processes take part. The *watcher* looks at files. It starts a *host*, which keeps libraries loaded. Each run is a
fork of the host, in which a *probe* tells the watcher what the run reads and writes.
"""
