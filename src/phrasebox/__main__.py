from phrasebox.cli.main import main

main()
