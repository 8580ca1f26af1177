import sys
from argparse import ArgumentParser

from benchmarks.soak.run import SECONDS, main

parser = ArgumentParser(prog="python -m benchmarks.soak")
parser.add_argument("--seconds", type=float, default=SECONDS, help="under 90, too little may happen to judge")
parser.add_argument("--seed", type=int, default=1)
sys.exit(0 if main(**vars(parser.parse_args())) else 1)
