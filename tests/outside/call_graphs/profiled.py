"""Profiles some of the standard library, and prints each function's figures as the profiler's own reader has them."""

import argparse
import ast
import cProfile
import inspect
import json
import pstats

import yappi


def work():
    ast.unparse(ast.parse(inspect.getsource(argparse)))


cProfile.run("work()", "cprofile.prof")
stats = pstats.Stats("cprofile.prof").stats
of_cprofile = [[*key, calls, own, total] for key, (_, calls, own, total, _) in stats.items()]

with yappi.run():
    work()
yappi.get_func_stats().save("yappi.prof", type="pstat")
of_yappi = [[it.module, it.lineno, it.name, it.ncall, it.tsub, it.ttot] for it in yappi.get_func_stats()]

print(json.dumps({"cprofile.prof": of_cprofile, "yappi.prof": of_yappi}))
