"""The launcher's entry. Python runs isolated from the user's settings, so this sets its path."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from launcher.cli import main

    sys.exit(main(sys.argv[1:]))
