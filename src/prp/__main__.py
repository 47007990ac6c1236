from prp.cli import main

main()
