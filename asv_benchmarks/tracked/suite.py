"""The cases for asv, which tracks our own time and peak memory from commit to commit.

asv.conf.json has it spawn each one, since a forked child would run on one thread.
"""

import sys
from pathlib import Path

# asv makes only its own folder importable. The processes that cases start inherit this path too.
sys.path.append(str(Path(__file__).parents[2]))

from asv_benchmarks.cases import CASES


class Cases:
    params = (list(CASES),)
    param_names = ("case",)
    timeout = 300

    def setup(self, name):
        try:
            self.run = CASES[name].build().ours
        except ModuleNotFoundError as error:
            # To asv this means a skip: the case is built around a peer that is not installed.
            raise NotImplementedError(str(error)) from error
        self.run()

    def time_call(self, name):
        self.run()

    def peakmem_call(self, name):
        self.run()
