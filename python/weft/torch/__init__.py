"""The back end for `torch.compile(model, backend="weft")`, and recurrences and sparse ops with gradients."""

from . import sparse as sparse
from ._backend import Explanation as Explanation
from ._backend import backend as backend
from ._backend import explain as explain
from ._recurrence import linear_recurrence as linear_recurrence
