"""Runs a range of seeds, each on one drawn configuration, and shrinks the programs that fail.

Each verdict is appended to the log, and seeds that are already there are skipped, so a run can be stopped and resumed.
"""

import argparse
import math
import sys
import warnings
from pathlib import Path

from random_programs.campaign import MIXTURES, Campaign
from random_programs.generating import SCALES

parser = argparse.ArgumentParser("python -m random_programs", description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("stop", type=int, help="the seed after the last")
parser.add_argument("--log", type=Path, required=True, help="use one for each device and choice of scales")
parser.add_argument("--device", choices=MIXTURES, default="cpu")
parser.add_argument("--scale", action="append", choices=SCALES, help="by default, a mixture")
parser.add_argument("--seconds", type=float, default=math.inf, help="start no program after this long")
parser.add_argument("--no-shrink", action="store_true")
options = parser.parse_args()

warnings.simplefilter("ignore")
campaign = Campaign(options.log, options.device, options.scale, options.seconds, shrinks=not options.no_shrink)
sys.exit(bool(campaign.run(range(options.first, options.stop))))
