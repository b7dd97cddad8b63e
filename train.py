"""`knowledge-bert train` as a script, for `accelerate launch train.py [RECIPE] [--flags]`."""

import sys

from knowledge_bert.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
