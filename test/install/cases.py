"""Building, installing and launching, as a user does them."""

from runner import Case

from . import configure, launcher, packages, plugin

CASES = [
    *(Case(f"smipc-run/{test.__name__}", function=test) for test in launcher.TESTS),
    *(Case(f"plugin/{test.__name__}", function=test) for test in plugin.TESTS),
    *(Case(f"configure/{test.__name__}", function=test) for test in configure.TESTS),
    *(
        Case(f"package/{test.__name__}", function=test, timeout=1800, lock="package")
        for test in packages.TESTS
    ),
]
