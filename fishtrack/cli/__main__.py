from fishtrack.cli import main

main()
