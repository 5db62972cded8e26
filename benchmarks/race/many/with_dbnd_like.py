import sys

from dbnd_like import pipeline, task


@task
def square(n: int) -> int:
    return n * n


@task
def total(squares: list[int]) -> int:
    return sum(squares)


@pipeline
def many(count: int):
    return total([square(n) for n in range(count)])


if __name__ == "__main__":
    print(many.task(sys.argv[1]).run().result)
