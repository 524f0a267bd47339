from serai_workers.cli import main

main()
