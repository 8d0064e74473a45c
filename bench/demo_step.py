"""`opsnn bench graphs demo`, for a given build of libopsnn_demo_step.so."""

import sys
from pathlib import Path

from opsnn import cli
from opsnn.cli._bench import native

native.folder = Path(sys.argv[1]).parent
sys.exit(cli.main(["bench", "graphs", "demo"]))
