"""The optional C extensions, and the file by which a run reaches its child processes.

Without a compiler the install goes on, and Python does the work of the extensions.
"""

from setuptools import Distribution, Extension, setup


class WithData(Distribution):
    def has_data(self) -> bool:
        """An editable install asks by this name whether there are data files."""
        return True


setup(
    distclass=WithData,
    ext_modules=[
        Extension(
            "caulk.overlap._kernel",
            [
                f"src/caulk/overlap/{name}.c"
                for name in ("_kernel", "_index", "_windows", "_postings")
            ],
            depends=["src/caulk/overlap/_search.h"],
            optional=True,
        ),
        Extension("caulk.tables._split", ["src/caulk/tables/_split.c"], optional=True),
    ],
    # Seen from a wheel's folder for data, this is the one that goes to site-packages.
    data_files=[("../purelib", ["caulk.pth"])],
)
