"""Times whole calls. Run from the top of the checkout, with nothing else running:

python -m tests.benchmarks            beside the peers, in the same run
python -m tests.benchmarks sweep      every feature, in both forms, at three sizes
python -m tests.benchmarks sessions   the same as lines of a script
python -m tests.benchmarks commands   the same through the command line
python -m tests.benchmarks targets    start-up, memory, growth and cores

A further word keeps only the jobs whose names hold it.
"""

import compileall
import sys

import permformula
from tests.benchmarks import peers, sweep, targets

SUITES = {
    "peers": peers.main,
    "sweep": sweep.main,
    "sessions": sweep.in_sessions,
    "commands": sweep.as_commands,
    "targets": targets.main,
}

compileall.compile_dir(permformula.__path__[0], quiet=1)  # as pip does on installing
suite, word = [*sys.argv[1:], "", ""][:2]
SUITES[suite or "peers"](word)
