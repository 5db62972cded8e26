"""A task's hidden arguments and results: all that tasks share beside the values that they are given.

    surroundings   the folder, the environment, libraries' settings, seeded generators   can be captured and installed
    shared state   globals and other objects, and what is done to a library              lives in the main process

Jobs have an order, that of the plain script: by call, then by item. The run keeps a timeline of each piece of state, to
which the pipeline's body and each job add what they change (`timeline`). A job starts from the state as it is at its
place in that order (`around`), and its record says what it depended on and what it left.

A job waits for the earlier jobs that are known to change what it needs (`habits`). If a change comes as a surprise,
the later jobs that have depended on the old state run again, and the next run knows.
"""
