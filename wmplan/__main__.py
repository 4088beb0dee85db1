from wmplan.cli import main

main()
