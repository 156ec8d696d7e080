"""Times whole calls. Run from the top of the checkout, with nothing else running:

python -m tests.benchmarks            beside the peers, in the same run
python -m tests.benchmarks sweep      every feature, in both forms, at three sizes
python -m tests.benchmarks targets    start-up, memory, growth and cores

A further word keeps only the jobs whose names hold it.
"""

import sys

from tests.benchmarks import peers, sweep, targets

suite, word = [*sys.argv[1:], "", ""][:2]
{"": peers, "peers": peers, "sweep": sweep, "targets": targets}[suite].main(word)
