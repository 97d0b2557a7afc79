# ruff: noqa: F821
import os

import lit.formats

config.name = "weft"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(lit_config.params["build"], "lit")
tools = [os.path.join(lit_config.params[root], "bin") for root in ("build", "llvm")]
config.environment["PATH"] = os.pathsep.join([*tools, os.environ["PATH"]])
