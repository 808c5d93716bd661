"""`python -m cdwm` is the `cdwm` command."""

import sys

from cdwm.cli import main

if __name__ == "__main__":
    sys.exit(main())
