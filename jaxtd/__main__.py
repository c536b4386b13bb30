"""`python -m jaxtd COMMAND`."""

import sys

from jaxtd.cli import main

if __name__ == "__main__":
    sys.exit(main())
