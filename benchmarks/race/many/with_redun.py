import sys

import redun_scheduler
from redun import task


@task(namespace="race")
def square(n):
    return n * n


@task(namespace="race")
def total(squares):
    return sum(squares)


print(redun_scheduler.run(total([square(n) for n in range(int(sys.argv[1]))])))
