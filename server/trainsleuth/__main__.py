from trainsleuth.cli.main import main

main()
