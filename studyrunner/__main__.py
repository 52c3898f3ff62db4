import sys

if not sys.flags.safe_path:
    del sys.path[0]  # `python -m` puts the current folder first, where any file shadows a library

from studyrunner.cli import main

main()
