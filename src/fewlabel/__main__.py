from fewlabel.cli.main import main

main()
