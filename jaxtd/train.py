"""`python -m jaxtd.train`, the same as `jaxtd train`."""

import sys

from jaxtd.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
