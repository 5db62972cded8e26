import sys

from joblib import Memory

cache = Memory("state", verbose=0).cache


@cache
def square(n):
    return n * n


@cache
def total(squares):
    return sum(squares)


print(total([square(n) for n in range(int(sys.argv[1]))]))
