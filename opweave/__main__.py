from opweave.cli import main

main()
