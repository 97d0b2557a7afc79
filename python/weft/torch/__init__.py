"""The `torch.compile` back end: `torch.compile(model, backend="weft")`."""

from ._backend import Explanation as Explanation
from ._backend import backend as backend
from ._backend import explain as explain
