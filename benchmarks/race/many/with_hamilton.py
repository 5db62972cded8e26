import sys

from hamilton import ad_hoc_utils, driver
from hamilton.function_modifiers import group, inject, parameterize, source, value

NAMES = {f"square_{n}": n for n in range(int(sys.argv[1]))}


@parameterize(**{name: {"n": value(n)} for name, n in NAMES.items()})
def square(n: int) -> int:
    return n * n


@inject(squares=group(*map(source, NAMES)))
def total(squares: list[int]) -> int:
    return sum(squares)


module = ad_hoc_utils.create_temporary_module(square, total, module_name="flow")
print(driver.Builder().with_modules(module).with_cache(path="state").build().execute(["total"])["total"])
