"""The sets of dtypes that ops take."""

import numpy as np
from checks import COMPLEXES, F8E4M3, F8E5M2, FLOATS, INTEGERS

BITS = [np.bool_, *INTEGERS]
REALS = [*INTEGERS, *FLOATS]
ORDERED = [np.bool_, *REALS]
INEXACT = [*FLOATS, *COMPLEXES]
NUMBERS = [*REALS, *COMPLEXES]
COMPUTED = [np.bool_, *NUMBERS]
FLOAT8 = [F8E4M3, F8E5M2]
