from tiller.front.cli.main import main

main()
