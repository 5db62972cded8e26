import sys

print(sum(n * n for n in range(int(sys.argv[1]))))
