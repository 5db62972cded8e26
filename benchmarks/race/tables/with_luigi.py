import pickle
import sys

import luigi
import pandas as pd
import steps


class Step(luigi.Task):
    def output(self):
        return luigi.LocalTarget(f"state/{self.task_id}.pickle", format=luigi.format.Nop)

    def load(self):
        with self.output().open() as file:
            return pickle.load(file)

    def run(self):
        result = self.compute(*(needed.load() for needed in self.deps()))
        with self.output().open("w") as file:
            pickle.dump(result, file, protocol=5)


class Paid(Step):
    def compute(self):
        return steps.paid(pd.read_csv("orders.csv"))


class Priced(Step):
    compute = staticmethod(steps.priced)

    def requires(self):
        return Paid()


class ByRegion(Step):
    compute = staticmethod(steps.by_region)

    def requires(self):
        return Priced()


class ByProduct(ByRegion):
    compute = staticmethod(steps.by_product)


class Summary(Step):
    top = luigi.IntParameter()

    def requires(self):
        return ByRegion(), ByProduct()

    def compute(self, regions, products):
        return steps.summary(regions, products, self.top)


last = Summary(int(sys.argv[1]))
luigi.build([last], local_scheduler=True, log_level="ERROR")
print(last.load())
