from precomp_cli.main import main

main()
