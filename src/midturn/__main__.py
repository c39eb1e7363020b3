"""The `midturn` command."""

import sys


def main() -> None:
    if sys.argv[1:] == ["hook"]:  # it runs before and after every tool, so it skips the imports
        from midturn.plugin.command import main as run
    else:
        from midturn.cli import main as run
    run()


if __name__ == "__main__":
    main()
