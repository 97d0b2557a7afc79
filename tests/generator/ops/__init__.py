"""Each module registers one family of ops: how to draw a step of each, and the rule for its error."""

from . import folds, idioms, indexing, maps, ordering, products, sparse, views, writes

__all__ = ["folds", "idioms", "indexing", "maps", "ordering", "products", "sparse", "views", "writes"]
