"""`python -m midturn`."""

from midturn.cli.main import main

main()
