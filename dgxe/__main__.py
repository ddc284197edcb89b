from dgxe.cli.main import main

main()
