"""The cases for asv, which tracks our own time and peak memory from commit to commit."""

from .cases import CASES


class Cases:
    params = (list(CASES),)
    param_names = ("case",)
    timeout = 300

    def setup(self, name):
        self.run = CASES[name].build().ours
        self.run()

    def time_call(self, name):
        self.run()

    def peakmem_call(self, name):
        self.run()
