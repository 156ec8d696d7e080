import sys

from permformula.cli import main

sys.exit(main())
