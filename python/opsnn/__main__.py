"""`python -m opsnn` is the `opsnn` command."""

import sys

from opsnn.cli import main

sys.exit(main())
