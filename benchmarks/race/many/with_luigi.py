import sys

import luigi


class Number(luigi.Task):
    n = luigi.IntParameter()

    def output(self):
        return luigi.LocalTarget(f"state/{self.task_id}")

    def load(self):
        with self.output().open() as file:
            return int(file.read())

    def run(self):
        with self.output().open("w") as file:
            file.write(str(self.compute()))


class Square(Number):
    def compute(self):
        return self.n * self.n


class Total(Number):
    def requires(self):
        return [Square(n) for n in range(self.n)]

    def compute(self):
        return sum(square.load() for square in self.requires())


last = Total(int(sys.argv[1]))
luigi.build([last], local_scheduler=True, log_level="ERROR")
print(last.load())
