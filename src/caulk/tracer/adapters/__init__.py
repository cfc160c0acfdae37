"""How rows move through the types of each data library.

A module named after a library is loaded when that library is first met. What a library's models
mean is described apart, in `caulk.libraries`. `arrays`, `indexing` and the modules whose names
begin with an underscore hold what several libraries share.
"""
