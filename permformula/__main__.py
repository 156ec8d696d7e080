import sys

from permformula.cli import command

sys.exit(command())
